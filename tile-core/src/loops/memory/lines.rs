//! Shapes for kernels whose tensors all lie along one axis: element-wise kernels, and row kernels.

use super::shape::Shape;
use super::traffic::{COLUMNS, LINE_BYTES, ROWS, Traffic};
use crate::target::Card;

/// The threads of a block that has no reason for more.
const THREADS: u32 = 256;
/// The bytes that each thread should have in flight, so that a card's threads together cover the memory's latency.
const THREAD_BYTES: u32 = 32;
/// Staging adds barriers and a fixed cost for each thread, so its blocks have fewer threads with more bytes each.
const STAGED_THREADS: u32 = 64;
const STAGED_BYTES: u32 = 64;
/// The threads on each SM below which a launch is too small to give any of them more work.
const BUSY_THREADS: usize = 1024;
/// The most elements of a row in each thread, and the most threads in each block, from the best to those that hold
/// most. Several small blocks on an SM hide each other's barriers.
const ROW_LIMITS: [(u32, u32); 4] = [(32, THREADS), (32, 512), (64, THREADS), (64, 512)];
/// The same for rows that are moved an element at a time, which costs each thread more to set up.
const SINGLE_LIMITS: [(u32, u32); 4] = [(64, 128), (64, THREADS), (64, 512), (32, THREADS)];
/// The same for rows whose threads also keep a state for each column.
const DESCENT_LIMITS: [(u32, u32); 4] = [(32, 128), (16, 512), (32, THREADS), (32, 512)];
/// The same for rows that are ranked by counting, whose steps wait for each other.
const COUNTING_LIMITS: [(u32, u32); 3] = [(8, THREADS), (16, THREADS), (32, THREADS)];
/// The vectors of one row that a thread sums, since each run first waits for its bounds and its order.
const RUN_VECTORS: u32 = 4;
/// The fewest threads that share a row that is moved singly.
const SINGLE_THREADS: u32 = 8;

/// A shape that asks least of shared memory and registers.
pub(super) fn smallest(card: &Card) -> Shape {
    Shape::new(COLUMNS, 1, [THREADS / 32, 32], card.lanes())
}

/// A shape for an element-wise kernel. Its tile is `deep` if each row of tiles leaves partial reductions.
pub(super) fn tiled(traffic: &Traffic, card: &Card, deep: bool) -> Shape {
    let (major, lanes) = (traffic.major_axis(), card.lanes());
    let vector = traffic.vector(major);
    let vectors = traffic.extents[major].div_ceil(vector as usize);
    let lines = traffic.extents[1 - major];
    let threads = if traffic.is_staged(major) && !deep { STAGED_THREADS } else { THREADS };

    // The most threads along a line that leave few of them past its end. A short line is not split at all.
    let fewest = run_threads(traffic, major, vector).max(threads / power_of_two(lines, threads));
    let allowed = if vectors <= 2 * lanes as usize { vectors - 1 } else { vectors / 8 };
    let wastes_little = |threads: &u32| vectors.next_multiple_of(*threads as usize) - vectors <= allowed;
    let along = powers_of_two(fewest, threads).rfind(wastes_little).filter(|_| !deep).unwrap_or(fewest);
    let mut shape = Shape::new(major, vector, pair(major, along, threads / along), lanes);

    let repeats = repeats(traffic, card, vector);
    let down = if lines >= (4 * repeats * threads / along) as usize { 1 - major } else { major };
    shape.axes[down].repeats = repeats;
    shape
}

/// A shape for sums of runs of lines, unless the launch is too small or its lines too short to give a thread more of a row.
pub(super) fn summing(traffic: &Traffic, card: &Card) -> Option<Shape> {
    let vector = traffic.vector(COLUMNS);
    let along = traffic.extents[COLUMNS] / (vector * RUN_VECTORS) as usize;
    let is_large = traffic.points() / (vector * RUN_VECTORS) as usize >= 2 * BUSY_THREADS * card.sms();
    let is_plain = traffic.major_axis() == COLUMNS && !traffic.is_staged(COLUMNS);
    (is_plain && is_large && along >= run_threads(traffic, COLUMNS, vector) as usize).then(|| {
        let along = 1 << along.min(2 * card.lanes() as usize).ilog2();
        let mut shape = Shape::new(COLUMNS, vector, [THREADS / along, along], card.lanes());
        shape.axes[COLUMNS].repeats = RUN_VECTORS;
        shape
    })
}

/// A shape for reductions along rows that need not be held, since a block can walk along a long one.
pub(super) fn folding(traffic: &Traffic, card: &Card) -> Shape {
    let mut shape = holding(traffic, card, traffic.vector(traffic.major_axis()), ROW_LIMITS[0], true);
    shape.axes[COLUMNS].blocks = 1;
    shape
}

/// What the threads of a row kernel do beside reducing its rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duty {
    None,
    Descent,
    Counting,
}

/// The shapes whose tiles hold whole rows, from the best to the one that holds most.
pub(super) fn whole_rows(traffic: &Traffic, duty: Duty, card: &Card) -> Vec<Shape> {
    // Cutting vectors out of misaligned ones takes more instructions than a reduction leaves time for.
    let singly = traffic.major_axis() == COLUMNS && traffic.is_staged(COLUMNS);
    let (vector, limits) =
        if singly { (1, &SINGLE_LIMITS[..]) } else { (traffic.vector(traffic.major_axis()), &ROW_LIMITS[..]) };
    let limits = match duty {
        Duty::None => limits,
        Duty::Descent => &DESCENT_LIMITS,
        Duty::Counting => &[&COUNTING_LIMITS, limits].concat(),
    };
    // Staged rows of wider elements would leave shared memory for too few blocks.
    let shrink = if singly && duty == Duty::None && traffic.element_bytes(COLUMNS) > 2 { 2 } else { 1 };
    let shape = |&(elements, threads): &(u32, u32)| {
        holding(traffic, card, vector, ((elements / shrink).max(vector), threads), duty != Duty::Descent)
    };
    let mut shapes: Vec<_> = limits.iter().map(shape).collect();
    let blocks = |shape: &Shape| shape.axes[COLUMNS].blocks as usize;
    shapes.retain(|shape| card.limits.resident_clusters.get(blocks(shape) - 1).is_some_and(|&count| count > 0));
    if duty == Duty::Descent {
        // Too few of these blocks share an SM to hide a cluster's exchanges.
        shapes.sort_by_key(|shape| blocks(shape).min(3));
    }
    shapes
}

/// One block for a row of `width`, with its elements dealt out singly, unless that gives each thread too many.
pub(super) fn plain_row(width: usize, card: &Card) -> Option<Shape> {
    let mut shape = Shape::new(COLUMNS, 1, [1, THREADS], card.lanes());
    shape.axes[COLUMNS].repeats = power_of_two(width.div_ceil(THREADS as usize), 64);
    (shape.axes[COLUMNS].repeats <= ROW_LIMITS[0].0).then_some(shape)
}

/// A shape for binary searches, whose loads wait for each other, and so take as many threads as they can get.
pub(super) fn searching(traffic: &Traffic, is_folded: bool, card: &Card) -> Shape {
    let along = power_of_two(traffic.extents[COLUMNS], if is_folded { card.lanes() } else { THREADS });
    let mut shape = Shape::new(COLUMNS, 1, [THREADS / along, along], card.lanes());
    shape.axes[COLUMNS].repeats =
        if is_folded { power_of_two(traffic.extents[COLUMNS] / along as usize, 4) } else { 1 };
    shape
}

/// The fewest threads that hold a row with at most `elements` each, in blocks of at most `most_threads`.
fn holding(
    traffic: &Traffic,
    card: &Card,
    vector: u32,
    (elements, most_threads): (u32, u32),
    may_spread: bool,
) -> Shape {
    let major = traffic.major_axis();
    let run = run_threads(traffic, major, vector);
    let fewest = if traffic.is_staged(major) { run.min(SINGLE_THREADS) } else { run };
    let (row_vector, fewest, beside) = if major == COLUMNS { (vector, fewest, 1) } else { (1, 1, run) };
    let vectors = traffic.extents[COLUMNS].div_ceil(row_vector as usize);
    let wanted = power_of_two(vectors.div_ceil((elements / vector) as usize), 1 << 30).max(fewest);
    // Once a row takes several warps, more of them cost nothing, and fewer bytes in flight suit the memory.
    let spreads = may_spread && vector > 1 && wanted > card.lanes() && wanted.saturating_mul(beside) < THREADS;
    let wanted = if spreads { 2 * wanted } else { wanted };
    let along = wanted.min(most_threads / beside);
    let (along, held, blocks) = if vector > 1 && major == COLUMNS && wanted > THREADS {
        // No more warps and blocks than the row fills, since idle ones would take the place of some that load.
        let held = elements / vector;
        let threads = vectors.div_ceil(held as usize).min(wanted as usize) as u32;
        let blocks = threads.div_ceil(most_threads);
        (threads.div_ceil(blocks).next_multiple_of(card.lanes()), held, blocks)
    } else {
        (along, vectors.div_ceil(wanted as usize).min(elements as usize) as u32, wanted / along)
    };

    let mut shape = Shape::new(major, vector, [(THREADS.min(most_threads) / along).max(beside), along], card.lanes());
    (shape.axes[COLUMNS].repeats, shape.axes[COLUMNS].blocks) = (held, blocks);
    shape.axes[ROWS].repeats = if blocks > 1 { 1 } else { (repeats(traffic, card, vector) / held).max(1) };
    shape
}

/// The threads that cover [`LINE_BYTES`] of a line, or all of a shorter one.
fn run_threads(traffic: &Traffic, axis: usize, vector: u32) -> u32 {
    let element_bytes = traffic.element_bytes(axis);
    power_of_two(traffic.extents[axis].div_ceil(vector as usize), (LINE_BYTES / (vector * element_bytes)).min(32))
}

/// The vectors that each thread should take.
fn repeats(traffic: &Traffic, card: &Card, vector: u32) -> u32 {
    let is_small = traffic.points() / (vector as usize) < 2 * BUSY_THREADS * card.sms();
    let bytes = if traffic.is_staged(traffic.major_axis()) { STAGED_BYTES } else { THREAD_BYTES };
    if is_small { 1 } else { power_of_two((bytes / (vector * traffic.loaded_bytes())) as usize, 32) }
}

/// The power of two that reaches `count`, up to `most`.
pub(super) fn power_of_two(count: usize, most: u32) -> u32 {
    count.min(most as usize).next_power_of_two() as u32
}

fn powers_of_two(first: u32, last: u32) -> impl DoubleEndedIterator<Item = u32> {
    (first.ilog2()..=last.ilog2()).map(|exponent| 1 << exponent)
}

/// A pair in the order of the axes, from its entry for `axis` and its other one.
pub(super) fn pair<T>(axis: usize, this: T, other: T) -> [T; 2] {
    if axis == ROWS { [this, other] } else { [other, this] }
}
