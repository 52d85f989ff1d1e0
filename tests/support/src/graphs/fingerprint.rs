//! Finds the rows that must have equal bits, because the same operations make them from equal inputs.

use tile_runtime::graph::{Axis, Node, NodeId, Op, Over};

use super::Case;
use super::interval::Interval;
use super::order::sent_to;
use super::tile::{Point, Tile, swapped};

fn mix(hash: u64, next: u64) -> u64 {
    let product = u128::from(hash ^ 0x9E37_79B9_7F4A_7C15) * u128::from(next ^ 0xD1B5_4A32_D192_ED03);
    product as u64 ^ (product >> 64) as u64
}

pub fn mixed(hashes: &[u64]) -> u64 {
    hashes.iter().fold(1, |hash, &next| mix(hash, next))
}

impl Case {
    /// For each row of each node, a hash of all that went into it.
    pub(super) fn row_fingerprints(&self, values: &[Tile<Interval>]) -> Vec<Vec<u64>> {
        let mut tiles: Vec<Tile<u64>> = Vec::new();
        for (node, own) in self.graph.nodes.iter().zip(values) {
            let (lines, is_leaf) = (self.operand_lines(node, &tiles), node.op.operands().is_empty());
            let fingerprint = |tile: &Tile<u64>, point: Point| match node.op {
                Op::Product(factors) => {
                    let group = factors.groups.map(|id| values[id.0].own(0, point[1], 0).low as i64);
                    let Ok(entry) = group.map_or(Ok(point[0]), usize::try_from) else { return 0 };
                    let of_line = |(side, lines): &(usize, Tile<u64>)| {
                        lines.at(&tile.axes, [[point[0], entry][*side], point[1], point[2]])
                    };
                    let bounds = factors.range.into_iter().flatten().map(|id| tiles[id.0].own(entry, 0, 0));
                    lines.iter().map(of_line).chain(bounds).fold(2, mix)
                }
                // A NaN has no numbers, so its ends tell it from an infinity.
                _ if is_leaf => {
                    let value = own.values[tile.values.len()];
                    mix(value.low.to_bits(), value.high.to_bits())
                }
                _ => fingerprint(node, values, &tiles, tile, point),
            };
            let tile = Tile::from_fn(&node.shape, &self.extents, fingerprint);
            tiles.push(tile);
        }
        let rows = |tile: &Tile<u64>| {
            let [entries, rows, _] = tile.extents;
            (0..entries * rows).map(|line| mixed(tile.row(line / rows, line % rows))).collect()
        };
        tiles.iter().map(rows).collect()
    }

    /// For each operand of a product and each of its scales, its side and a hash of each of its lines along K.
    fn operand_lines(&self, node: &Node, tiles: &[Tile<u64>]) -> Vec<(usize, Tile<u64>)> {
        let Op::Product(factors) = node.op else { return Vec::new() };
        let inputs = factors.operands.map(Some).into_iter().enumerate().chain(factors.scales.into_iter().enumerate());
        let lines = |(side, id): (usize, Option<NodeId>)| {
            let (id, over) = (id?, [Over::Columns, Over::Rows][side]);
            let mut shape = self.graph.nodes[id.0].shape.clone();
            shape.last_chunk_mut::<2>()?[1 - side] = Axis::One;
            Some((side, Tile::from_fn(&shape, &self.extents, |_, point| mixed(&tiles[id.0].folded(over, point)))))
        };
        inputs.filter_map(lines).collect()
    }
}

fn fingerprint(node: &Node, values: &[Tile<Interval>], tiles: &[Tile<u64>], tile: &Tile<u64>, point: Point) -> u64 {
    let [entry, row, column] = point;
    let broadcast = |id: NodeId| tiles[id.0].at(&tile.axes, point);
    match node.op {
        Op::Map(_, ref operands) => operands.iter().fold(3, |hash, &id| mix(hash, broadcast(id))),
        Op::Transpose(input) => tiles[input.0].own(entry, column, row),
        Op::GroupIndex(ends, _) => values[ends.0].values.iter().filter(|end| end.low <= row as f64).count() as u64,
        Op::Reduce(_, over, input, positions) => {
            mix(mixed(&tiles[input.0].folded(over, point)), positions.map_or(4, broadcast))
        }
        Op::CheckedIndex(index, ..) => broadcast(index),
        Op::Gather(input, positions) => match values[positions.0].at(&tile.axes, point) {
            position if !position.is_point() => mixed(&[broadcast(positions), entry as u64, column as u64]),
            position if position.low < 0.0 => 0,
            position => tiles[input.0].own(entry, position.low as usize, column),
        },
        Op::Repeat(input) => tiles[input.0].own(entry, row, column % tiles[input.0].extents[2]),
        Op::SwapColumns(input, width) => tiles[input.0].own(entry, row, swapped(column, width)),
        Op::ReduceBatch(_, _, input) => mixed(&tiles[input.0].across(tile, point)),
        Op::CumSum(terms) => mix(if column == 0 { 5 } else { tile.values[tile.values.len() - 1] }, broadcast(terms)),
        Op::TopPositions(top) => broadcast(top),
        // Each result follows from the whole row, which is hashed only for the first.
        Op::Top(_) | Op::SortOrder(_) | Op::KeyEnds(_) if column > 0 => mix(tile.values[tile.values.len() - 1], 6),
        Op::Top(input) | Op::SortOrder(input) | Op::KeyEnds(input) => mixed(tiles[input.0].row(entry, row)),
        Op::Cutoff([keys, weights, target]) => {
            let weight = |column| tiles[weights.0].at(&tiles[keys.0].axes, [entry, row, column]);
            let weights = (0..tiles[keys.0].extents[2]).map(weight).fold(broadcast(target), mix);
            mix(mixed(tiles[keys.0].row(entry, row)), weights)
        }
        Op::ScatterSum(terms, positions) => {
            let sources = sent_to(&values[positions.0], entry, row).into_iter();
            sources.map(|source| tiles[terms.0].own(entry, source, column)).fold(7, mix)
        }
        _ => unreachable!("{node:?} has no operands, or is a product"),
    }
}
