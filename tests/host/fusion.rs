//! Where graphs are cut, and that programs keep their rules through every rewrite.

use rand::Rng;
use tile_core::program::{Access, Buffer, Grain, Program, Source, Store, ValueOp, Workspace, fuse};
use tile_runtime::graph::{Axis, Graph, NodeId, Op, Over, Role};
use tile_runtime::prelude::*;
use tile_runtime::{Kernel, PlanError, Result, kernels};
use tile_support::graphs::Case;
use tile_support::{Random, tests};

tests![
    a_plan_lists_the_steps_of_its_epilogue,
    products_share_programs_and_accumulators,
    attention_is_cut_only_at_its_second_product,
    only_a_column_reduction_is_cut_to_be_broadcast,
    batches_fold_into_rows_where_weights_are_shared,
    an_in_out_is_copied_only_when_read_elsewhere,
    a_grouped_product_fuses_its_gather_and_vectors,
    bad_sizes_and_graphs_are_refused,
    rewrites_keep_the_rules,
    every_target_plans_every_graph,
];

/// The programs, with every axis 64 unless it is given, and the reasons for their cuts.
fn fused(kernel: Result<&Kernel>, given: &[(&str, usize)]) -> Result<(Vec<Program>, Vec<String>)> {
    let graph = kernel?.graph();
    let extents: Vec<_> =
        graph.axis_names.iter().map(|name| (name.as_str(), 64)).chain(given.iter().copied()).collect();
    let (programs, workspace) = fuse(graph, &Problem::dense(graph, Target::Cpu, &extents)?)?;
    Ok((programs, workspace.temporaries().iter().map(|temporary| temporary.reason.clone()).collect()))
}

/// For each program, the number of products in each accumulator.
fn sums(programs: &[Program]) -> Vec<Vec<usize>> {
    programs.iter().map(|program| program.accumulators.iter().map(|sum| sum.products.len()).collect()).collect()
}

fn products_share_programs_and_accumulators() -> Result<()> {
    #[tile_kernel]
    fn lora<M: Dim, N: Dim, K: Dim, R: Dim>(
        x: In<f16, (M, K)>,
        w: In<f16, (N, K)>,
        a: In<f16, (R, K)>,
        b: In<f16, (N, R)>,
        y: Out<f16, (M, N)>,
    ) {
        y.store((mma(x, w.t()) + mma(mma(x, a.t()).cast::<f16>(), b.t())).cast());
    }
    assert_eq!(sums(&fused(lora::kernel(), &[("R", 8)])?.0), [[1], [2]]);
    assert_eq!(sums(&fused(kernels::swiglu_fp8::kernel::<bf16>(), &[])?.0), [[1, 1]]);
    Ok(())
}

fn attention_is_cut_only_at_its_second_product() -> Result<()> {
    #[tile_kernel]
    fn attention<H: Dim, L: Dim, D: Dim>(
        q: In<f16, (H, L, D)>,
        k: In<f16, (H, L, D)>,
        v: In<f16, (H, L, D)>,
        y: Out<f16, (H, L, D)>,
    ) {
        let scores = mma(q, k.t());
        y.store(mma((scores - scores.row_logsumexp()).exp().cast::<f16>(), v).cast());
    }
    let (programs, reasons) = fused(attention::kernel(), &[])?;
    assert_eq!(sums(&programs), [[1], [1]]);
    assert_eq!(reasons, ["a product needs the whole result of an earlier product or reduction"]);
    Ok(())
}

fn only_a_column_reduction_is_cut_to_be_broadcast() -> Result<()> {
    #[tile_kernel]
    fn centred<M: Dim, N: Dim>(x: In<f32, (M, N)>, by_column: bool, y: Out<f32, (M, N)>) {
        y.store(if by_column { x - x.column_mean() } else { x - x.row_mean() });
    }
    assert_eq!(fused(centred::kernel(false), &[])?.0.len(), 1);
    assert_eq!(fused(centred::kernel(true), &[])?.1, ["a column reduction is broadcast back over its columns"]);
    Ok(())
}

fn batches_fold_into_rows_where_weights_are_shared() -> Result<()> {
    #[tile_kernel]
    fn shared<B: Dim, M: Dim, N: Dim, K: Dim>(x: In<f16, (B, M, K)>, w: In<f16, (N, K)>, y: Out<f32, (B, M, N)>) {
        y.store(mma(x, w.t()));
    }
    let domain = |kernel| {
        fused(kernel, &[("B", 3)]).map(|(programs, _)| (programs[0].domain.batch.clone(), programs[0].domain.rows))
    };
    assert_eq!(domain(shared::kernel())?, (vec![], 192));
    assert_eq!(domain(kernels::batched_matmul::kernel::<f16>())?, (vec![3], 64));
    Ok(())
}

fn an_in_out_is_copied_only_when_read_elsewhere() -> Result<()> {
    #[tile_kernel]
    fn doubled<M: Dim>(x: InOut<f32, (M, M)>, transposed: bool) {
        x.store(x.tiles() + if transposed { x.t() } else { x.tiles() });
    }
    assert_eq!(fused(doubled::kernel(false), &[])?.0.len(), 1);
    assert!(fused(doubled::kernel(true), &[])?.1[0].starts_with("`x` is read elsewhere"));
    Ok(())
}

fn a_grouped_product_fuses_its_gather_and_vectors() -> Result<()> {
    #[tile_kernel]
    fn layer<M: Dim, E: Dim, N: Dim>(
        x: In<f16, (M, N)>,
        rows: In<i32, (M,)>,
        ends: In<i32, (E,)>,
        w: In<f16, (E, N, N)>,
        bias: In<f32, (E, N)>,
        alone: bool,
        y: Out<f32, (M, N)>,
    ) {
        let bias = bias.by_group(ends);
        y.store(mma(x.gather(rows), w.by_group(ends)) + if alone { bias - bias.row_max() } else { bias });
    }
    let (programs, reasons) = fused(layer::kernel(false), &[])?;
    assert!(
        reasons.is_empty()
            && programs[0].groups.is_some()
            && programs[0].products().all(|product| product.gathered.is_some())
    );
    assert!(layer::kernel(true).is_err_and(|error| error.to_string().contains("`by_group` on its own")));
    Ok(())
}

fn bad_sizes_and_graphs_are_refused() -> Result<()> {
    #[tile_kernel]
    fn swapped<M: Dim, N: Dim>(x: In<f32, (M, N)>, y: Out<f32, (M, N)>) {
        y.store(x.swap_columns::<3>());
    }
    let graph = swapped::kernel()?.graph();
    let problem = |columns| Problem::dense(graph, Target::Cpu, &[("M", 2), ("N", columns)]);
    assert!(matches!(fuse(graph, &problem(9)?), Err(PlanError::UnpairedColumns { width: 3, extent: 9, .. })));
    let mut overlapping = problem(6)?;
    overlapping.tensors[1].strides[0] = 5;
    assert!(matches!(fuse(graph, &overlapping), Err(PlanError::OverlappingOutput { .. })));

    let edits: [fn(&mut Graph); 6] = [
        |graph| graph.parameters[1].role = Role::In,
        |graph| graph.parameters[0].element = f16::TYPE,
        |graph| graph.nodes[0].shape.reverse(),
        |graph| graph.nodes[1].op = Op::Gather(NodeId(0), NodeId(0)),
        |graph| graph.nodes[1].op = Op::Transpose(NodeId(1)),
        |graph| graph.parameters[1].shape[0] = Axis::Named(2),
    ];
    for (position, edit) in edits.into_iter().enumerate() {
        let mut edited = graph.clone();
        edit(&mut edited);
        assert!(matches!(fuse(&edited, &problem(6)?), Err(PlanError::MalformedGraph { .. })), "edit {position}");
    }
    Ok(())
}

/// Panics unless the programs keep the rules of [`tile_runtime::program`], and read only temporaries that are written.
fn assert_rules(programs: &[Program], case: &Case) {
    let mut written = Vec::new();
    for program in programs {
        let (spans, domain) = (program.spans(), &program.domain);
        let check = |holds: bool, rule: &str| assert!(holds, "{rule}\n{case}{program:#?}");
        check(domain.rows > 0 && domain.columns > 0 && !domain.batch.contains(&0), "no extent is 0");
        check(
            program.ids().all(|id| program[id].op.operands().iter().all(|&operand| operand < id)),
            "operands come first",
        );
        check(
            !program.needed_by(program.stores.iter().flat_map(Store::values)).contains(&false),
            "all values are stored",
        );
        let down =
            program.computed_from(|id| matches!(&program[id].op, ValueOp::Reduce(reduce) if reduce.over == Over::Rows));
        check(
            program.ids().all(|id| !down[id.0] || spans[id.0].rows == Grain::Whole),
            "column results stay per column",
        );
        check(program.groups.is_none() || (domain.batch.is_empty() && !down.contains(&true)), "groups cut only rows");
        for access in program.main_loop_inputs().chain(program.loads()) {
            check(
                matches!(access.buffer, Buffer::Parameter(_)) || written.contains(&access.buffer),
                "writes come first",
            );
        }
        for Store { access, value } in &program.stores {
            let span = access.span(&spans);
            check(span.join(spans[value.0]) == span || domain.is_filled_by(span), "points that share an address agree");
            let tells_apart = |source| {
                let follows = program.computed_from(|id| match &program[id].op {
                    ValueOp::Load(load) => load.depends_on(source),
                    op => matches!(op, ValueOp::Coordinate(coordinate) if coordinate.source == source),
                });
                access.depends_on(source) || access.values().any(|position| follows[position.0])
            };
            check((0..domain.batch.len()).map(Source::Batch).all(tells_apart), "stores tell the batch apart");
            // A scatter's store also names the rows, with a stride of 0, which moves no address.
            let address =
                |access: &Access| Vec::from_iter(access.terms.iter().filter(|term| term.stride != 0).cloned());
            let in_place = |load: &Access| address(load) == address(access) && domain.is_filled_by(span);
            check(program.loads().all(|load| load.buffer != access.buffer || in_place(load)), "updates are in place");
            written.push(access.buffer);
        }
    }
}

fn rewritten(program: &Program, workspace: &mut Workspace, random: &mut Random) -> Result<Vec<Program>, PlanError> {
    let width = program
        .reductions()
        .find_map(|(_, reduce)| if let Over::Groups(width) = reduce.over { Some(width) } else { None });
    let one = |rewritten: Option<Program>| Ok(vec![rewritten.unwrap_or_else(|| program.clone())]);
    let is_whole = program.reductions().all(|(_, reduce)| !reduce.partial);
    match random.0.random_range(0..8) {
        0 | 1 if is_whole => {
            program.cut(&Vec::from_iter(program.ids().filter(|_| random.0.random_bool(0.2))), workspace, "cut")
        }
        2 => program.defer_reductions(Some(2), (!program.reductions_feed_tile()).then_some(3), workspace),
        3 => program.operands().last().map_or_else(
            || one(program.flattened()),
            |operand| program.repack(operand, 1, workspace, "repack").map(Vec::from),
        ),
        4 => program.unscaled(workspace),
        5 => one(width.and_then(|width| program.split_groups(width))),
        6 if is_whole => program.in_pieces(Program::LEAST_PIECE_WEIGHT, workspace),
        _ => one(program.transposed()),
    }
}

fn rewrites_keep_the_rules() -> Result<()> {
    for seed in 0..200 {
        let (case, mut random) = (Case::random(seed), Random::new(seed));
        let (mut programs, mut workspace) = fuse(&case.graph, &case.problem(Target::Cpu)?)?;
        for _ in 0..3 {
            assert_rules(&programs, &case);
            let parts = programs.iter().map(|program| rewritten(program, &mut workspace, &mut random));
            programs = parts.collect::<Result<Vec<_>, _>>()?.concat();
        }
        assert_rules(&programs, &case);
    }
    Ok(())
}

fn every_target_plans_every_graph() -> Result<()> {
    for case in (350..500).map(Case::random) {
        for target in [Target::Sm80, Target::Sm90, Target::Gfx90a, Target::Gfx942, Target::Gfx950] {
            let plan = Kernel::new(case.graph.clone())
                .plan_with(&case.problem(target)?)
                .unwrap_or_else(|error| panic!("{target:?}: {error}\n{case}"));
            assert!(plan.launches().iter().all(|launch| launch.kernel.is_some()), "{target:?}\n{case}");
        }
    }
    Ok(())
}

fn a_plan_lists_the_steps_of_its_epilogue() -> Result<()> {
    let sizes = [("M", 4096), ("N", 4096), ("K", 4096)];
    for (target, steps) in [
        (Target::Sm90, ", shuffle in bias, compute, shuffle out y, move the window"),
        (Target::Sm80, ", load bias, compute, store y, move the window"),
    ] {
        let plan = kernels::bias_gelu::plan::<f16>(target, &sizes)?.to_string();
        assert!(plan.contains("sweep 1        slice ") && plan.contains(steps), "{plan}");
    }
    Ok(())
}
