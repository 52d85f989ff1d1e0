//! Evaluates a graph node by node on whole tiles, straight from what each operation means.

use tile_runtime::Target;
use tile_runtime::element::Number;
use tile_runtime::graph::{Node, NodeId, Op, Store};
use tile_runtime::scalar::ScalarOp;

use super::Case;
use super::arithmetic::{reduce, scalar};
use super::fingerprint::mixed;
use super::interval::Interval;
use super::latitude::Latitude;
use super::order;
use super::product::Product;
use super::tile::{Point, Tile, swapped};

/// What a store may leave in its output.
pub struct Expected {
    pub values: Vec<Interval>,
    pub rows: Vec<Row>,
}

/// What is known of the bits of an output's row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Row {
    /// They are the same in every run, and in every row with this [fingerprint](super::fingerprint).
    Computed(u64),
    /// No position of a scatter names it, so they stay as they were.
    Untouched,
    /// Several positions may name it, and any may win.
    Contested,
}

impl Case {
    /// What each store may leave in its output, given what was `found` there.
    ///
    /// A value has the same bits at every use. So whatever follows a stored value is held to the result that the
    /// device itself gave for it, and not to all that it might have given.
    pub(super) fn expected(&self, target: Target, found: &[Vec<Number>]) -> Vec<Expected> {
        let (graph, latitudes) = (&self.graph, self.latitudes(target));
        let mut tiles: Vec<Tile<Interval>> = Vec::new();
        let mut stored: Vec<Vec<Interval>> = vec![Vec::new(); graph.stores.len()];
        for (at, node) in graph.nodes.iter().enumerate() {
            let mut tile = self.tile(node, &tiles, latitudes[at], target);
            for (position, store) in graph.stores.iter().enumerate() {
                if store.value == NodeId(at) && store.scatter.is_none() {
                    let given = found[position].iter().map(|number| Interval::exactly(number.to_f64()));
                    stored[position] = std::mem::replace(&mut tile.values, given.collect());
                }
            }
            tiles.push(tile);
        }

        let fingerprints = self.row_fingerprints(&tiles);
        let expected = |(store, values): (&Store, Vec<Interval>)| match store.scatter {
            Some(positions) if store.accumulates => {
                self.accumulated(store, &tiles, positions, &fingerprints[store.value.0])
            }
            Some(positions) => self.scattered(store, &tiles, positions, &fingerprints[store.value.0]),
            None => Expected { values, rows: fingerprints[store.value.0].iter().copied().map(Row::Computed).collect() },
        };
        graph.stores.iter().zip(stored).map(expected).collect()
    }

    fn accumulated(
        &self,
        store: &Store,
        tiles: &[Tile<Interval>],
        positions: NodeId,
        fingerprints: &[u64],
    ) -> Expected {
        let (tile, before) = (&tiles[store.value.0], &self.inputs[store.parameter].0);
        let ([entries, sources, columns], targets) = (tile.extents, before.shape[before.shape.len() - 2]);
        let (sum_type, element) =
            (self.graph.nodes[store.value.0].element, self.graph.parameters[store.parameter].element);
        let apply = |op, element, a, b| scalar(op, element, [a, b, Interval::NOTHING], Latitude::default());
        let (mut values, mut rows) = (Vec::new(), Vec::new());
        for line in 0..entries * targets {
            let (entry, old) = (line / targets, &before.values[line * columns..][..columns]);
            let named = order::sent_to(&tiles[positions.0], entry, line % targets);
            for (&old, sum) in old.iter().zip(order::sum_of_rows(tile, entry, &named, sum_type)) {
                let total = apply(ScalarOp::Add, sum_type, Interval::exactly(old), sum);
                values.push(apply(ScalarOp::Cast, element, total, Interval::NOTHING));
            }
            let hashes = named.iter().map(|source| fingerprints[entry * sources + source]);
            let fingerprint = mixed(&hashes.chain(old.iter().map(|old| old.to_bits())).collect::<Vec<_>>());
            rows.push(if named.is_empty() { Row::Untouched } else { Row::Computed(fingerprint) });
        }
        Expected { values, rows }
    }

    fn scattered(&self, store: &Store, tiles: &[Tile<Interval>], positions: NodeId, fingerprints: &[u64]) -> Expected {
        let (tile, before) = (&tiles[store.value.0], &self.inputs[store.parameter].0);
        let ([entries, sources, columns], targets) = (tile.extents, before.shape[before.shape.len() - 2]);
        let mut values = vec![Interval::NOTHING; before.values.len()];
        let (mut rows, mut is_replaced) = (vec![Row::Untouched; entries * targets], vec![false; entries * targets]);
        for (line, &fingerprint) in fingerprints.iter().enumerate() {
            let (entry, source) = (line / sources, line % sources);
            let named = tiles[positions.0].own(entry, source, 0);
            for target in (named.low as i64..=named.high as i64).filter_map(|target| usize::try_from(target).ok()) {
                let row = entry * targets + target;
                let is_alone = rows[row] == Row::Untouched && named.is_point();
                rows[row] = if is_alone { Row::Computed(fingerprint) } else { Row::Contested };
                is_replaced[row] |= named.is_point();
                for (held, &value) in values[row * columns..].iter_mut().zip(tile.row(entry, source)) {
                    *held = held.or(value);
                }
            }
        }
        for (at, held) in values.iter_mut().enumerate().filter(|(at, _)| !is_replaced[at / columns]) {
            *held = held.or(Interval::exactly(before.values[at]));
        }
        Expected { values, rows }
    }

    fn tile(&self, node: &Node, tiles: &[Tile<Interval>], latitude: Latitude, target: Target) -> Tile<Interval> {
        let Op::Product(factors) = node.op else {
            let mut whole_row = None;
            return Tile::from_fn(&node.shape, &self.extents, |tile, point @ [entry, row, column]| {
                if column == 0 {
                    whole_row = order::row(node, &self.graph.nodes, tiles, tile, [entry, row]);
                }
                whole_row.as_ref().map_or_else(|| self.element(node, tiles, latitude, tile, point), |row| row[column])
            });
        };
        let depth_of = |node: &Node| match node.op {
            Op::Product(factors) => {
                self.graph.nodes[factors.operands[0].0].shape.last().map(|k| k.extent(&self.extents))
            }
            _ => None,
        };
        let shared_depth = latitude.may_share_sum.then(|| self.graph.nodes.iter().filter_map(depth_of).sum());
        let of_entries = |entries: usize| Some(entries * shared_depth.or(depth_of(node))?);
        let shared_depth = latitude.summed_entries.map_or(shared_depth, of_entries);
        let product = Product::new(&self.graph, &self.extents, tiles, factors, target, shared_depth);
        Tile::from_fn(&node.shape, &self.extents, |_, point| product.at(point))
    }

    /// The next element of `tile`.
    fn element(
        &self,
        node: &Node,
        tiles: &[Tile<Interval>],
        latitude: Latitude,
        tile: &Tile<Interval>,
        point @ [entry, row, column]: Point,
    ) -> Interval {
        let broadcast = |id: NodeId| tiles[id.0].at(&tile.axes, point);
        match node.op {
            Op::Load(parameter) | Op::Number(parameter) => {
                Interval::exactly(self.inputs[parameter].0.values[tile.values.len()])
            }
            Op::Constant(number) => Interval::exactly(number.to_f64()),
            Op::Extent(ref axis) => Interval::exactly(axis.extent(&self.extents) as f64),
            Op::RowIndex => Interval::exactly(row as f64),
            Op::ColumnIndex => Interval::exactly(column as f64),
            Op::Map(op, ref operands) => {
                let operand = |at: usize| if at < operands.len() { broadcast(operands[at]) } else { Interval::NOTHING };
                scalar(op, node.element, [operand(0), operand(1), operand(2)], latitude)
            }
            Op::Transpose(input) => tiles[input.0].own(entry, column, row),
            Op::BatchIndex(place) => {
                let mut extents = node.shape.iter().rev().skip(2).map(|axis| axis.extent(&self.extents));
                let inner: usize = extents.by_ref().take(place).product();
                Interval::exactly((entry / inner % extents.next().unwrap_or(1)) as f64)
            }
            Op::ReduceBatch(kind, _, input) => {
                reduce(kind, node.element, &tiles[input.0].across(tile, point), latitude)
            }
            Op::GroupIndex(ends, _) => {
                let group = tiles[ends.0].values.iter().position(|end| (row as f64) < end.low);
                Interval::exactly(group.map_or(-1.0, |group| group as f64))
            }
            Op::Reduce(_, _, input, Some(positions)) => {
                broadcast(positions).follow(|at| tiles[input.0].own(entry, row, at))
            }
            Op::Reduce(kind, over, input, None) => {
                reduce(kind, self.graph.nodes[input.0].element, &tiles[input.0].folded(over, point), latitude)
            }
            Op::CheckedIndex(index, ..) => broadcast(index).map(|position| position.max(-1.0)),
            Op::Gather(input, positions) => broadcast(positions).follow(|at| tiles[input.0].own(entry, at, column)),
            Op::Repeat(input) => tiles[input.0].own(entry, row, column % tiles[input.0].extents[2]),
            Op::SwapColumns(input, width) => tiles[input.0].own(entry, row, swapped(column, width)),
            _ => unreachable!("{node:?} is evaluated whole, or by rows"),
        }
    }
}
