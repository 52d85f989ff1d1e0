//! Shapes for the batched transpose: kernels with tensors along both axes.

use super::lines::{pair, power_of_two};
use super::shape::{Shape, Spread};
use super::traffic::{COLUMNS, ROWS, Traffic};
use crate::PlanError;
use crate::graph::{Graph, Op};
use crate::plan::Problem;
use crate::schedule::{Pipeline, memory};
use crate::transpose::{BatchedTransposePipeline, BatchedTransposePolicy, BatchedTransposeProblem};

const THREADS: u32 = 128;
/// The most bytes of inputs that a thread holds.
const THREAD_BYTES: u32 = 256;

/// Refuses the extents that a pinned transpose does not pad, on every device alike.
pub(in crate::plan) fn check_padding(graph: &Graph, problem: &Problem) -> Result<(), PlanError> {
    for pin in graph.pins.iter().filter(|pin| pin.pipeline.target.is_none_or(|target| target == problem.target)) {
        let Pipeline { tile: Some([height, width, _]), pad: Some(pad), .. } = pin.pipeline else { continue };
        let transposed = graph.nodes[pin.nodes.clone()].iter().filter(|node| matches!(node.op, Op::Transpose(_)));
        let stored = graph.stores[pin.stores.clone()].iter().map(|store| &graph.nodes[store.value.0]);
        if let Some([.., rows, columns]) = transposed.chain(stored).next().map(|node| &node.shape[..]) {
            let named = problem.extents(graph)?;
            let transpose = BatchedTransposeProblem { tile: [height, width], threads: THREADS, alignment: [1, 1], pad };
            transpose.check_extents([columns.extent(&named), rows.extent(&named)])?;
        }
    }
    Ok(())
}

/// The shape for a transpose, within what `pipeline` fixes.
pub(super) fn transposing(traffic: &Traffic, pipeline: &Pipeline, problem: &Problem) -> Result<Shape, PlanError> {
    let lanes = problem.target.lanes();
    let height = traffic.major_axis();
    let axes = [height, 1 - height];
    let is_wide = |axis: usize| {
        traffic.along(axis).all(|stream| stream.width * stream.element_bytes >= 8)
            && traffic.extents[axis] >= 4 * traffic.width(axis) as usize
    };
    if pipeline.tile.is_none() && !axes.into_iter().all(is_wide) {
        let direct = axes.into_iter().find(|&axis| is_wide(axis));
        return Ok(staged(traffic, direct, lanes));
    }

    let alignment = axes.map(|axis| traffic.width(axis).min(pipeline.vector.unwrap_or(memory::MAX_VECTOR)));
    let elements =
        power_of_two((THREAD_BYTES / traffic.loaded_bytes()) as usize, (alignment[0] * alignment[1]).max(16));
    let (tile, threads) = match pipeline.tile {
        Some([height, width, _]) => {
            ([height, width], power_of_two((height * width / elements).max(lanes) as usize, memory::MAX_THREADS))
        }
        None => {
            let threads = pipeline.threads.unwrap_or(THREADS);
            let area = power_of_two((threads * elements) as usize, 1 << 20);
            let narrow = if traffic.extents[axes[0]] < traffic.extents[axes[1]] { 0 } else { 1 };
            let side = power_of_two(traffic.extents[axes[narrow]], 1 << (area.ilog2() / 2));
            (pair(narrow, side, area / side), threads)
        }
    };
    let problem = BatchedTransposeProblem {
        tile,
        threads: pipeline.threads.unwrap_or(threads),
        alignment,
        pad: pipeline.pad.unwrap_or([true; 2]),
    };
    let BatchedTransposePolicy { vector, lanes, warps, repeats } =
        BatchedTransposePipeline::new(problem, lanes)?.policy();
    let spread = |side: usize| Spread {
        vector: vector[side],
        lanes: lanes[side],
        warps: warps[side],
        repeats: repeats[side],
        blocks: 1,
    };
    let staged =
        [ROWS, COLUMNS].map(|axis| [traffic.along(axis).any(|stream| stream.width * stream.element_bytes < 8); 2]);
    Ok(Shape { axes: pair(height, spread(0), spread(1)), major: height, staged })
}

/// A shape that suits the tensors along `direct`, if any. The others go through shared memory.
fn staged(traffic: &Traffic, direct: Option<usize>, lanes: u32) -> Shape {
    let major = direct.unwrap_or(if traffic.extents[ROWS] > traffic.extents[COLUMNS] { ROWS } else { COLUMNS });
    let vector = direct.map_or(1, |axis| traffic.width(axis));
    let side = power_of_two(traffic.extents[1 - major], 64);
    let across = (side / 4).clamp(1, 8);
    let mut shape = Shape::new(major, vector, pair(major, 256 / across, across), lanes);
    shape.axes[1 - major].repeats = side / across;
    shape.staged = pair(major, [direct.is_none(); 2], [true; 2]);
    shape
}
