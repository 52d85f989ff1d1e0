//! Spells sorts by key and summing scatters in simpler operations, which then fuse as any others do.
//!
//! Both start from *entries*: each key shifted up by 32 bits, over its own position. Entries are distinct, so sorting
//! them is stable, and the positions of one key become a run.

use rustc_hash::FxHashMap;

use super::{Axis, Graph, Node, NodeId, Op, Run, Store, split};
use crate::element::ElementType::{Bool, I64};
use crate::element::Number;
use crate::scalar::ScalarOp::{self, *};

/// A long run is summed in chunks of this many rows, and those sums in chunks again, so no thread walks it alone.
const CHUNK: i64 = 32;
const CHUNK_LEVELS: u32 = 2;

#[derive(Default)]
struct Expander {
    nodes: Vec<Node>,
    known: FxHashMap<Node, NodeId>,
}

impl Graph {
    /// This checked graph with no [`Op::SortOrder`], [`Op::KeyEnds`] or [`Op::ScatterSum`], and with no position repeated
    /// in a store that accumulates. It is `None` if there is nothing to change.
    pub(crate) fn expanded(&self) -> Option<Self> {
        let sorts = |node: &Node| matches!(node.op, Op::SortOrder(_) | Op::KeyEnds(_) | Op::ScatterSum(..));
        if !self.nodes.iter().any(sorts) && !self.stores.iter().any(|store| store.accumulates) {
            return None;
        }
        let (mut expander, mut moved, mut starts) = (Expander::default(), Vec::<NodeId>::new(), vec![0]);
        for mut node in self.nodes.iter().cloned() {
            node.op.for_each_operand(|id| *id = moved[id.0]);
            moved.push(expander.expand(node));
            starts.push(expander.nodes.len());
        }
        let mut graph = self.clone();
        graph.pins.iter_mut().for_each(|pin| pin.nodes = starts[pin.nodes.start]..starts[pin.nodes.end]);
        for store in &mut graph.stores {
            (store.value, store.scatter) = (moved[store.value.0], store.scatter.map(|id| moved[id.0]));
            expander.sum_repeats(store);
        }
        Some(Self { nodes: expander.nodes, ..graph })
    }
}

fn with_plane(shape: &[Axis], rows: &Axis, columns: &Axis) -> Vec<Axis> {
    [split(shape).0, &[rows.clone(), columns.clone()]].concat()
}

impl Expander {
    fn expand(&mut self, node: Node) -> NodeId {
        let (_, rows, columns) = split(&node.shape);
        match node.op {
            Op::SortOrder(keys) => {
                let sorted = self.sorted_entries(keys, keys);
                self.with(And, sorted, u32::MAX.into())
            }
            Op::KeyEnds(keys) => {
                let (sorted, key) =
                    (self.sorted_entries(keys, keys), self.add(Op::ColumnIndex, vec![Axis::One, columns.clone()]));
                self.run_of(sorted, key, &node.shape)[1]
            }
            Op::ScatterSum(tile, positions) => {
                let (sorted, key) = (self.sorted_positions(positions), self.row_index(rows));
                let run = self.run_of(sorted, key, &with_plane(self.shape(positions), rows, &Axis::One));
                self.sum_of_run(tile, sorted, run)
            }
            _ => {
                self.nodes.push(node);
                NodeId(self.nodes.len() - 1)
            }
        }
    }

    /// Has the first entry of each run bring the sum of the run, and the others nothing.
    fn sum_repeats(&mut self, store: &mut Store) {
        let Some(positions) = store.scatter.filter(|_| store.accumulates) else { return };
        let (sorted, shape) = (self.sorted_positions(positions), self.shape(positions).to_vec());
        let place = self.row_index(split(&shape).1);
        let key = self.key_at(sorted, place);
        let [start, end] = self.run_of(sorted, key, &shape);
        let (limit, none) = (self.key_limit(positions), self.constant(-1));
        let [is_first, is_named] = [(Eq, place, start), (Lt, key, limit)].map(|(op, a, b)| self.map(op, &[a, b]));
        let leads = self.map(And, &[is_first, is_named]);
        let end = self.map(Select, &[leads, end, start]);
        store.scatter = Some(self.map(Select, &[leads, key, none]));
        store.value = self.sum_of_run(store.value, sorted, [start, end]);
    }

    /// The sum of the rows of `tile` that the sorted entries from `start` to `end` name: first the largest chunks that
    /// fit, then smaller ones, then single rows.
    fn sum_of_run(&mut self, tile: NodeId, sorted: NodeId, [start, end]: [NodeId; 2]) -> NodeId {
        let Node { ref op, element, ref shape } = self.nodes[tile.0].clone();
        // Narrow floats are widened as they are read.
        let narrow = match op {
            Op::Map(Cast, from)
                if self.nodes[from[0].0].element.compute() == element && self.shape(from[0]) == shape =>
            {
                from[0]
            }
            _ => tile,
        };
        let sum = |this: &mut Self, (tile, order), bounds: [NodeId; 2]| {
            let shape = with_plane(shape, split(this.shape(bounds[1])).1, split(shape).2);
            this.intern(Node { op: Op::RunSum(Run { tile, order, bounds }), element, shape })
        };
        let (length, mut terms, mut sums) = (self.map(Sub, &[end, start]), (narrow, Some(sorted)), Vec::new());
        for level in 0..=CHUNK_LEVELS {
            let rows = CHUNK.pow(level);
            let [first, count] = [start, length].map(|entries| self.with(Div, entries, rows));
            let end = self.map(Add, &[first, count]);
            if level == CHUNK_LEVELS {
                sums.push(sum(self, terms, [first, end]));
            } else {
                let left_over = self.with(And, count, CHUNK - 1);
                let rest = self.map(Sub, &[end, left_over]);
                sums.push(sum(self, terms, [rest, end]));
                let chunks = self.chunks(sorted, rows);
                terms = (sum(self, terms, chunks), None);
            }
        }
        sums.into_iter().reduce(|total, sum| self.map(Add, &[total, sum])).expect("there is a level")
    }

    /// The bounds of each chunk of terms, where a term covers so many `rows`. Chunks are laid from the start of a run,
    /// and at most one starts within each slot of a chunk's length. A slot with no whole chunk has empty bounds.
    fn chunks(&mut self, sorted: NodeId, rows: i64) -> [NodeId; 2] {
        let (length, entries) = (rows * CHUNK, split(self.shape(sorted)).2.clone());
        let slots = Axis::Groups(Box::new(entries.clone()), length as usize);
        let (slot, count) = (self.row_index(&slots), self.add(Op::Extent(entries), vec![Axis::One; 2]));
        let slot_start = self.with(Mul, slot, length);
        let slot_end = self.with(Add, slot_start, length);
        let after = self.map(Min, &[slot_end, count]);
        let last = self.with(Sub, after, 1);
        let key = self.key_at(sorted, last);
        let [start, end] = self.run_of(sorted, key, &with_plane(self.shape(sorted), &slots, &Axis::One));

        let shift = self.with(And, start, length - 1);
        let [chunk_start, chunk_end] = [slot_start, slot_end].map(|place| self.map(Add, &[place, shift]));
        let (is_whole, first) = (self.map(Le, &[chunk_end, end]), self.with(Div, chunk_start, rows));
        let past = self.with(Add, first, CHUNK);
        [first, self.map(Select, &[is_whole, past, first])]
    }

    /// The sorted entries of a column of checked positions, as a row.
    fn sorted_positions(&mut self, positions: NodeId) -> NodeId {
        let keys = self.transposed(positions);
        self.sorted_entries(keys, positions)
    }

    /// Those of rows of `keys`, which `checked` has checked.
    fn sorted_entries(&mut self, keys: NodeId, checked: NodeId) -> NodeId {
        let (shape, limit, is_none) = (self.shape(keys).to_vec(), self.key_limit(checked), self.with(Lt, keys, 0));
        let (key, position) = (self.map(Select, &[is_none, limit, keys]), self.add(Op::ColumnIndex, shape.clone()));
        let shifted = self.with(Shl, key, 32);
        let entries = self.map(Or, &[shifted, position]);
        self.add(Op::Sorted(entries, self.key_axis(checked)), shape)
    }

    /// The key that stands for none, which is past all others.
    fn key_limit(&mut self, checked: NodeId) -> NodeId {
        self.add(Op::Extent(self.key_axis(checked)), vec![Axis::One; 2])
    }

    fn key_axis(&self, checked: NodeId) -> Axis {
        let Op::CheckedIndex(_, axis, _) = &self.nodes[checked.0].op else { unreachable!("the graph was checked") };
        axis.clone()
    }

    /// The keys at a column of places in a sorted row.
    fn key_at(&mut self, sorted: NodeId, places: NodeId) -> NodeId {
        let (column, shape) =
            (self.transposed(sorted), with_plane(self.shape(sorted), split(self.shape(places)).1, &Axis::One));
        let entry = self.add(Op::Gather(column, places), shape);
        self.with(Shr, entry, 32)
    }

    /// Where each key's entries start, and where they end.
    fn run_of(&mut self, sorted: NodeId, key: NodeId, shape: &[Axis]) -> [NodeId; 2] {
        [key, self.with(Add, key, 1)].map(|key| {
            let entry = self.with(Shl, key, 32);
            self.add(Op::CountBelow(sorted, entry), shape.to_vec())
        })
    }

    fn shape(&self, id: NodeId) -> &[Axis] {
        &self.nodes[id.0].shape
    }

    fn intern(&mut self, node: Node) -> NodeId {
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            NodeId(self.nodes.len() - 1)
        })
    }

    fn add(&mut self, op: Op, shape: Vec<Axis>) -> NodeId {
        self.intern(Node { op, element: I64, shape })
    }

    fn constant(&mut self, value: i64) -> NodeId {
        self.add(Op::Constant(Number::from_i64(I64, value)), vec![Axis::One; 2])
    }

    fn row_index(&mut self, rows: &Axis) -> NodeId {
        self.add(Op::RowIndex, vec![rows.clone(), Axis::One])
    }

    fn transposed(&mut self, id: NodeId) -> NodeId {
        let (_, rows, columns) = split(self.shape(id));
        self.add(Op::Transpose(id), with_plane(self.shape(id), columns, rows))
    }

    /// An operation on tiles of which one has the shape of the result.
    fn map(&mut self, op: ScalarOp, operands: &[NodeId]) -> NodeId {
        let size = |shape: &&[Axis]| (shape.len(), shape.iter().filter(|&axis| *axis != Axis::One).count());
        let shape = operands.iter().map(|&id| self.shape(id)).max_by_key(size).unwrap_or_default().to_vec();
        let element = if matches!(op, Eq | Lt | Le) { Bool } else { self.nodes[operands[1].0].element };
        self.intern(Node { op: Op::Map(op, operands.to_vec()), element, shape })
    }

    fn with(&mut self, op: ScalarOp, tile: NodeId, constant: i64) -> NodeId {
        let constant = self.constant(constant);
        self.map(op, &[tile, constant])
    }
}
