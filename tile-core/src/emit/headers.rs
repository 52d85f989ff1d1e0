//! The device headers, spliced into generated source so that nothing needs to be installed.

macro_rules! headers {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../../device/", $path)))),*]
    };
}

/// Every file under `device/`, by its path from there, in alphabetical order.
#[rustfmt::skip]
const HEADERS: &[(&str, &str)] = headers![
    "access.h",
    "amdgcn/mfma.h",
    "body.h",
    "chain.h",
    "cluster_exchange.cuh",
    "collective.h",
    "element.h",
    "formula.h",
    "iterator.h",
    "lookahead.cuh",
    "lookup.h",
    "mainloop/chained.cuh",
    "mainloop/chained_consumer.cuh",
    "mainloop/chained_layout.cuh",
    "mainloop/chained_multistage.h",
    "mainloop/chained_producer.cuh",
    "mainloop/cutoff.h",
    "mainloop/dots.h",
    "mainloop/fixup.h",
    "mainloop/grid.h",
    "mainloop/grid_cluster.cuh",
    "mainloop/grid_descent.h",
    "mainloop/grid_groups.h",
    "mainloop/merge.h",
    "mainloop/multistage.h",
    "mainloop/multistage_amd.h",
    "mainloop/multistage_computed.h",
    "mainloop/multistage_nvidia.cuh",
    "mainloop/multistage_operand.h",
    "mainloop/simt.h",
    "mainloop/wgmma.cuh",
    "mainloop/wgmma_computed.cuh",
    "mainloop/wgmma_consumer.cuh",
    "mainloop/wgmma_layout.cuh",
    "mainloop/wgmma_producer.cuh",
    "math/basic.h",
    "math/exponential.h",
    "math/fast.h",
    "math/power.h",
    "math/random.h",
    "math/trigonometric.h",
    "mma/wgmma.cuh",
    "mma/wgmma_scales.cuh",
    "order.h",
    "pipeline/gather.cuh",
    "pipeline/key_lines.cuh",
    "pipeline/operand.cuh",
    "pipeline/pair_table.cuh",
    "pipeline/pipeline.cuh",
    "pipeline/window.cuh",
    "platform.h",
    "ptx/barrier.cuh",
    "ptx/cluster.cuh",
    "ptx/copy.cuh",
    "ptx/launch.cuh",
    "ptx/matrix.cuh",
    "ptx/mma.cuh",
    "ptx/tma.cuh",
    "ptx/wgmma.cuh",
    "realign.h",
    "reduction.h",
    "scan.h",
    "scheduler/key_blocks.h",
    "scheduler/persistent.cuh",
    "scheduler/slabs.h",
    "shared_tile.h",
    "staging/box.cuh",
    "staging/lines.h",
    "staging/lines_async.cuh",
    "staging/shifted.h",
    "staging/tma.cuh",
    "staging/vector.cuh",
    "tiling.h",
    "top.h",
    "vector.h",
    "window.h",
];

/// The text of `paths` and of all that they include, each once and after what it needs.
pub fn splice<'a>(paths: impl IntoIterator<Item = &'a str>) -> String {
    let (mut text, mut seen) = (String::new(), Vec::new());
    for path in paths {
        append(path, &mut seen, &mut text);
    }
    text
}

fn append<'a>(path: &'a str, seen: &mut Vec<&'a str>, text: &mut String) {
    if seen.contains(&path) {
        return;
    }
    seen.push(path);
    let (_, header) = HEADERS.iter().find(|(name, _)| *name == path).expect("every header is in the table");
    // A header's includes come before its first blank line.
    let opening = header.split_inclusive('\n').take_while(|line| !line.trim().is_empty());
    let (preamble, body) = header.split_at(opening.map(str::len).sum());
    let included = |line: &'static str| line.strip_prefix("#include \"")?.strip_suffix('"');
    for path in preamble.lines().filter_map(included) {
        append(path, seen, text);
    }
    text.extend(["// ---- ", path, " ----\n"]);
    for line in preamble.lines().filter(|&line| line != "#pragma once" && included(line).is_none()) {
        text.extend([line, "\n"]);
    }
    text.extend([body, "\n"]);
}
