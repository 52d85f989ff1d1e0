//! The results that the manual allows for scans, tops, cutoffs, sorts and summing scatters.

use tile_runtime::element::{ElementType, Number};
use tile_runtime::graph::{Node, NodeId, Op};

use super::interval::{Interval, ROUNDING, Sum};
use super::tile::Tile;

/// A value's place in the order of a top, in which NaN is above all numbers.
type Level = (bool, f64);

/// The lowest level that a value may have, and the highest.
fn levels(value: Interval) -> [Level; 2] {
    let nan = (true, 0.0);
    [if value.has_numbers() { (false, value.low) } else { nan }, if value.nan { nan } else { (false, value.high) }]
}

/// The positions of a row from the first in that order on, if each value has one end of its levels.
fn ranked(row: &[Interval], end: usize) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..row.len()).collect();
    positions.sort_by(|&a, &b| levels(row[b])[end].partial_cmp(&levels(row[a])[end]).expect("a level is no NaN"));
    positions
}

fn is_known(row: &[Interval]) -> bool {
    row.iter().all(|&value| levels(value)[0] == levels(value)[1])
}

fn exactly(position: usize) -> Interval {
    Interval::exactly(position as f64)
}

/// The sum of each number of `terms`, from one on.
pub fn running_sums(terms: impl IntoIterator<Item = Interval>, element: ElementType) -> Vec<Interval> {
    let (mut sum, rounding) = (Sum::EMPTY, if element.is_float() { ROUNDING } else { 0.0 });
    let step = |(count, term)| {
        sum.add(term);
        sum.finish(rounding * (count + 2) as f64)
    };
    terms.into_iter().enumerate().map(step).collect()
}

/// The value and the position at each rank.
fn top(row: &[Interval], element: ElementType, count: usize) -> Vec<[Interval; 2]> {
    let (orders, is_known) = ([0, 1].map(|end| ranked(row, end)), is_known(row));
    let at = |rank: usize| {
        if rank >= row.len() {
            return [Number::lowest(element).to_f64(), -1.0].map(Interval::exactly);
        }
        let [low, high] = [0, 1].map(|end| levels(row[orders[end][rank]])[end]);
        let numbers = Interval { low: low.1, high: if high.0 { f64::INFINITY } else { high.1 }, nan: high.0 };
        let may_be = |&at: &usize| levels(row[at])[0] <= high && levels(row[at])[1] >= low;
        let positions = match is_known {
            true => exactly(orders[0][rank]),
            false => (0..row.len()).filter(may_be).map(exactly).fold(Interval::NOTHING, Interval::or),
        };
        [if low.0 { Interval::exactly(f64::NAN) } else { numbers }, positions]
    };
    (0..count).map(at).collect()
}

fn cutoff(keys: &[Interval], weights: &[Interval], target: Interval) -> Interval {
    if !is_known(keys) || !is_known(weights) {
        return Interval { low: -1.0, high: keys.len() as f64 - 1.0, nan: false };
    }
    let order: Vec<usize> = ranked(keys, 0).into_iter().filter(|&at| weights[at].high > 0.0).collect();
    let mut found = Interval::NOTHING;
    // What is taken off the target is rounded as well as the sums.
    let slack = order.len() as f64 * ROUNDING * target.magnitude();
    for (&position, total) in order.iter().zip(running_sums(order.iter().map(|&at| weights[at]), ElementType::F32)) {
        let is_whole = total.is_point()
            && target.is_point()
            && [total.low, target.low].iter().all(|x| x.fract() == 0.0 && *x < 1e7);
        let total = if is_whole { total } else { total.widened(0.0, slack) };
        if total.high >= target.low {
            found = found.or(exactly(position));
        }
        if total.low >= target.high && target.has_numbers() && !target.nan {
            return found;
        }
    }
    found.or(order.last().map_or(Interval::exactly(-1.0), |&last| exactly(last)))
}

/// The rows of a tile that a column of positions sends to `row`.
pub fn sent_to(positions: &Tile<Interval>, entry: usize, row: usize) -> Vec<usize> {
    (0..positions.extents[1]).filter(|&source| positions.own(entry, source, 0).low == row as f64).collect()
}

/// The sum of some rows of a tile.
pub fn sum_of_rows(tile: &Tile<Interval>, entry: usize, rows: &[usize], element: ElementType) -> Vec<Interval> {
    let sum = |column| running_sums(rows.iter().map(|&row| tile.own(entry, row, column)), element).pop();
    (0..tile.extents[2]).map(|column| sum(column).unwrap_or(Interval::ZERO)).collect()
}

/// A row of a node that is computed a row at a time; `None` for any other.
pub fn row(
    node: &Node,
    nodes: &[Node],
    tiles: &[Tile<Interval>],
    own: &Tile<Interval>,
    [entry, row]: [usize; 2],
) -> Option<Vec<Interval>> {
    let (of, columns) = (|id: NodeId| tiles[id.0].row(entry, row), own.extents[2]);
    let keys = |id: NodeId| of(id).iter().map(|key| usize::try_from(key.low as i64).unwrap_or(usize::MAX));
    Some(match node.op {
        Op::CumSum(terms) => running_sums(of(terms).iter().copied(), node.element),
        Op::Top(input) => top(of(input), node.element, columns).into_iter().map(|[value, _]| value).collect(),
        Op::TopPositions(values) => {
            let input = nodes[values.0].op.operands()[0];
            top(of(input), nodes[input.0].element, columns).into_iter().map(|[_, position]| position).collect()
        }
        Op::Cutoff([keys, weights, target]) => {
            let weight = |column| tiles[weights.0].at(&tiles[keys.0].axes, [entry, row, column]);
            let weights: Vec<_> = (0..of(keys).len()).map(weight).collect();
            vec![cutoff(of(keys), &weights, tiles[target.0].at(&own.axes, [entry, row, 0]))]
        }
        Op::SortOrder(checked) => {
            let mut order: Vec<_> = keys(checked).zip(0..).collect();
            order.sort_unstable();
            order.into_iter().map(|(_, position)| exactly(position)).collect()
        }
        Op::KeyEnds(checked) => {
            (0..columns).map(|last| exactly(keys(checked).filter(|&key| key <= last).count())).collect()
        }
        Op::ScatterSum(tile, positions) => {
            sum_of_rows(&tiles[tile.0], entry, &sent_to(&tiles[positions.0], entry, row), node.element)
        }
        _ => return None,
    })
}
