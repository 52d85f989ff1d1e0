//! What a new size costs the planner, and the shape of its code.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use rand::Rng;
use rand::seq::IndexedRandom;
use tile_runtime::element::bf16;
use tile_runtime::kernels::causal_attention;
use tile_runtime::plan::{Plan, Problem};
use tile_runtime::schedule::{Key, Pipeline};
use tile_runtime::{Error, Kernel, PlanError, Result, Target};
use tile_support::graphs::Case;
use tile_support::harness::progress;
use tile_support::workloads::Workload;
use tile_support::{Random, tests};

tests![
    a_planner_that_has_met_other_sizes_plans_as_a_new_one,
    a_product_needs_twelve_binaries_for_any_rows,
    a_row_kernel_needs_twenty_binaries_for_any_width,
    attention_needs_twelve_binaries_for_any_keys,
    the_memory_of_attention_does_not_grow_with_its_scores,
    only_a_pin_that_no_chain_has_takes_a_pair_apart,
    every_main_loop_splits_a_deep_k,
    no_files_import_each_other_in_a_circle,
    only_source_modules_write_device_code,
];

const GPUS: [Target; 4] = [Target::Sm90, Target::Sm90, Target::Sm80, Target::Gfx942];

/// All that a card is given for a plan, or why there is none.
fn outcome(plan: Result<Plan>) -> impl PartialEq {
    let work = |plan: Plan| {
        let kernels: Vec<_> = plan.launches().iter().map(|launch| launch.kernel.clone()).collect();
        (plan.to_string(), kernels)
    };
    plan.map(work).map_err(|error| error.to_string())
}

fn a_planner_that_has_met_other_sizes_plans_as_a_new_one() -> Result<()> {
    for seed in 0..40 {
        let (case, random) = (Case::random(seed), &mut Random::new(seed).0);
        let (used, target) = (Kernel::new(case.graph.clone()), GPUS[seed as usize % GPUS.len()]);
        let mut extents = case.extents.clone();
        for _ in 0..6 {
            progress();
            // A small step mostly stays in a class, where what was kept is used again.
            let axis = random.random_range(..extents.len());
            extents[axis] += [1, 8, 16, 64, 64, 1024].choose(random).unwrap();
            let named: Vec<_> = case.graph.axis_names.iter().map(String::as_str).zip(extents.clone()).collect();
            let problem = Problem::dense(&case.graph, target, &named)?;
            let [quick, full] = [&used, &Kernel::new(case.graph.clone())].map(|kernel| kernel.plan_with(&problem));
            assert!(outcome(quick) == outcome(full), "{target:?}, {named:?}\n{case}");
        }
    }
    Ok(())
}

fn plan(name: &str, target: Target) -> Plan {
    let workload = Workload::named(name).unwrap();
    workload.kernel.plan_with(&workload.problem(target, target.limits())).unwrap()
}

/// The sources that a workload has as its `@` goes from 1 to 32,768.
fn binaries(name: &str, target: Target) -> usize {
    let (mut kept, mut sources) = (HashSet::new(), Vec::new());
    for extent in (1..=32768).filter(|extent| *extent < 600 || extent % 13 == 0 || extent % 512 == 0) {
        progress();
        for launch in plan(&name.replace('@', &extent.to_string()), target).launches() {
            let source = &launch.kernel.as_ref().unwrap().source;
            sources.extend(kept.insert(source.as_ptr()).then(|| source.clone()));
        }
    }
    HashSet::<_>::from_iter(sources).len()
}

fn a_product_needs_twelve_binaries_for_any_rows() {
    let plain = ["gemm @x4096x4096", "gemm @x1001x777", "swiglu @x3072x576"];
    let reducing = [
        "cross_entropy @x32000x768",
        "top_score @x2048x2048",
        "dgelu_dbias @x3072x768",
        "residual_layernorm @x768x768",
    ];
    let hopper = plain.into_iter().chain(reducing).map(|name| (name, Target::Sm90));
    for (name, target) in hopper.chain([("gemm @x768x3072", Target::Sm80)]) {
        let count = binaries(name, target);
        assert!((2..=12).contains(&count), "{name} on {target:?} has {count}");
    }
}

fn a_row_kernel_needs_twenty_binaries_for_any_width() {
    for name in ["softmax 4096x@", "rmsnorm 32x@", "softmax 300x@ float32"] {
        let count = binaries(name, Target::Sm90);
        assert!((2..=20).contains(&count), "{name} has {count}");
    }
}

fn attention_needs_twelve_binaries_for_any_keys() -> Result<()> {
    let kernel = causal_attention::kernel::<bf16>()?;
    for (target, is_decoding) in [(Target::Sm90, true), (Target::Sm90, false), (Target::Gfx942, true)] {
        let mut sources = HashSet::new();
        for keys in (1..=32768).filter(|keys| *keys < 140 || keys % 251 == 0 || keys % 1024 == 0) {
            progress();
            let queries = if is_decoding { 1 } else { keys };
            let extents = [("B", 1), ("H", 8), ("G", 4), ("L", queries), ("S", keys), ("D", 128), ("E", 128)];
            let plan = kernel.plan(target, &extents)?;
            sources.extend(plan.launches().iter().map(|launch| launch.kernel.as_ref().unwrap().source.clone()));
        }
        assert!((2..=12).contains(&sources.len()), "{target:?} has {}, decoding: {is_decoding}", sources.len());
    }
    Ok(())
}

fn the_memory_of_attention_does_not_grow_with_its_scores() -> Result<()> {
    let extents = |heads, keys| [("B", 1), ("H", heads), ("G", 1), ("L", keys), ("S", keys), ("D", 128), ("E", 128)];
    for target in [Target::Sm90, Target::Sm80, Target::Gfx90a, Target::Gfx942, Target::Gfx950] {
        assert!(causal_attention::plan::<bf16>(target, &extents(32, 128 << 10))?.workspace_bytes() < 1000);
    }
    // No loop chains these, so they run in slices. All their scores would take 8 GiB.
    for target in [Target::Sm90, Target::Cpu] {
        let plan = causal_attention::plan::<f32>(target, &extents(2, 32 << 10))?;
        assert!(plan.workspace_bytes() < 400 << 20, "{plan}");
    }
    Ok(())
}

fn only_a_pin_that_no_chain_has_takes_a_pair_apart() -> Result<()> {
    let plan = |pipeline: Pipeline, size| {
        let extents = [("B", 1), ("H", 2), ("G", 1), ("L", 16384), ("S", 16384), ("D", size), ("E", size)];
        causal_attention::kernel::<bf16>()?
            .with_pipeline(pipeline)
            .plan(Target::Sm90, &extents)
            .map(|plan| plan.to_string())
    };
    let hopper = Pipeline::on(Target::Sm90);
    let of_chains = [hopper.splits(1), hopper.stages(5), hopper.keys(128).stages(2), hopper.rows(192).keys(64)];
    for pipeline in of_chains.into_iter().chain([Pipeline::on(Target::Gfx942).tile([128, 128, 64])]) {
        assert!(plan(pipeline, 128)?.contains("chained"));
    }
    for pipeline in [hopper.tile([128, 128, 64]), hopper.stages(7)] {
        let apart = plan(pipeline, 128)?;
        assert!(!apart.contains("chained") && apart.contains("for each of"), "{apart}");
    }
    let impossible = [
        (hopper.keys(192), 128, Key::Keys),
        (hopper.rows(64), 128, Key::Rows),
        (hopper.keys(128).stages(4), 128, Key::Keys),
        (hopper.rows(192), 256, Key::Keys),
        (hopper.keys(64), 264, Key::Keys),
    ];
    for (pipeline, size, key) in impossible {
        let error = plan(pipeline, size).unwrap_err();
        assert!(matches!(&error, Error::Plan(PlanError::InvalidPipeline(broken)) if broken.key == key), "{error}");
    }
    Ok(())
}

fn every_main_loop_splits_a_deep_k() {
    let cases = [
        ("gemm 64x64x16384", Target::Sm90, "wgmma"),
        ("gemm 64x64x16384", Target::Sm80, "mma.sync"),
        ("gemm 64x64x16384", Target::Gfx942, "v_mfma"),
        ("gemm 64x64x16384 float32", Target::Sm90, "each thread"),
    ];
    for (name, target, main_loop) in cases {
        let plan = plan(name, target).to_string();
        assert!(plan.contains(main_loop) && plan.contains("K in "), "{plan}");
    }
}

/// The text of each file of the planner, by its module's path.
fn modules() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tile-core/src");
    let (mut waiting, mut modules) = (["plan", "loops", "transfer"].map(PathBuf::from).to_vec(), BTreeMap::new());
    while let Some(path) = waiting.pop() {
        if let Ok(entries) = fs::read_dir(root.join(&path)) {
            waiting.extend(entries.map(|entry| path.join(entry.unwrap().file_name())));
        } else {
            let name = path.with_extension("").to_str().unwrap().trim_end_matches("/mod").replace('/', "::");
            modules.insert(name, fs::read_to_string(root.join(path)).unwrap());
        }
    }
    modules
}

/// The paths that a module's `use` and `mod` items name, from the root of the crate.
fn imported_paths(module: &str, text: &str) -> Vec<String> {
    fn flatten(prefix: &str, tree: &syn::UseTree) -> Vec<String> {
        match tree {
            syn::UseTree::Path(path) if path.ident == "crate" => flatten("", &path.tree),
            syn::UseTree::Path(path) if path.ident == "super" => {
                flatten(&prefix[..prefix[..prefix.len() - 2].rfind("::").map_or(0, |at| at + 2)], &path.tree)
            }
            syn::UseTree::Path(path) => flatten(&format!("{prefix}{}::", path.ident), &path.tree),
            syn::UseTree::Name(syn::UseName { ident }) | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                vec![format!("{prefix}{ident}")]
            }
            syn::UseTree::Glob(_) => vec![format!("{prefix}*")],
            syn::UseTree::Group(group) => group.items.iter().flat_map(|tree| flatten(prefix, tree)).collect(),
        }
    }
    let paths = |item| match item {
        syn::Item::Use(item) => flatten(&format!("{module}::"), &item.tree),
        // A folder's own code may use its files with no import. One that only lists them has none.
        syn::Item::Mod(item) if text.contains("fn ") => vec![format!("{module}::{}", item.ident)],
        _ => Vec::new(),
    };
    syn::parse_file(text).unwrap().items.into_iter().flat_map(paths).collect()
}

fn no_files_import_each_other_in_a_circle() {
    let modules = modules();
    let owner = |path: String| modules.keys().rfind(|module| format!("{path}::").starts_with(&format!("{module}::")));
    let imports = |(module, text): (&String, &String)| -> BTreeSet<_> {
        imported_paths(module, text).into_iter().filter_map(owner).filter(|other| *other != module).collect()
    };
    let mut left: BTreeMap<_, _> = modules.iter().map(|module| (module.0, imports(module))).collect();
    assert!(left[&"plan::select".to_string()].contains(&"plan::ways".to_string()));
    while let Some(&leaf) = left.keys().find(|module| left[*module].iter().all(|other| !left.contains_key(other))) {
        left.remove(leaf);
    }
    assert!(left.is_empty(), "these import each other, or import those that do: {:#?}", left.keys());
}

fn only_source_modules_write_device_code() {
    let writers: Vec<_> = modules().into_iter().filter(|(_, text)| text.contains("emit!(")).collect();
    assert!(writers.len() > 10);
    for (module, _) in writers {
        assert!(module.contains("::source") || module.starts_with("transfer"), "{module}");
    }
}
