//! Divides a program that names too much into a run of smaller ones, in time that grows only with its length.
//!
//! Each tensor, number and partial result of a launch is an argument, and drivers take only a few kilobytes of those.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::builder::Builder;
use super::{Access, Accumulator, Product, Program, Source, Span, Store, ValueId, ValueOp, Workspace};
use crate::PlanError;
use crate::scalar::ScalarOp;

const REASON: &str = "one launch cannot take so many arguments";

/// A value to compute, or the position of a store to make.
#[derive(Clone, Copy)]
enum Task {
    Value(ValueId),
    Store(usize),
}

impl Program {
    /// The weight that any one value or store may need: a gathered, scaled and grouped product, and its result.
    pub const LEAST_PIECE_WEIGHT: usize = 7;

    /// How many things it needs arguments for.
    pub fn weight(&self) -> usize {
        usize::from(self.groups.is_some()) + self.stores.len() + self.ids().map(|id| self.weight_of(id)).sum::<usize>()
    }

    fn weight_of(&self, id: ValueId) -> usize {
        match &self[id].op {
            ValueOp::Accumulator(at) => self.accumulators[*at].products.iter().map(Product::weight).sum(),
            ValueOp::Constant(_) | ValueOp::Coordinate(_) | ValueOp::Map(..) | ValueOp::SwapColumns(..) => 0,
            ValueOp::Lookup(_) => 2,
            _ => 1,
        }
    }

    /// Programs that do the work of this one in turn, none with more than `most` [weight](Self::weight), or
    /// [the least](Self::LEAST_PIECE_WEIGHT) if that is more. No value but a plain load is computed twice. Tops only go
    /// apart, and the rest may then have to be divided again.
    pub fn in_pieces(&self, most: usize, workspace: &mut Workspace) -> Result<Vec<Self>, PlanError> {
        if self.ids().any(|id| self.top_of(id).is_some()) {
            return self.with_tops_apart(workspace, REASON);
        }
        let most = most.max(Self::LEAST_PIECE_WEIGHT) - usize::from(self.groups.is_some());
        let program = self.with_short_sums(most - 1);
        let order = Order::new(&program);
        let pieces = order.pieces(most);

        let spans = program.spans();
        let grouped = program.computed_from(|id| program[id].op == ValueOp::Coordinate(Source::Group.into()));
        let (mut passed, mut programs) = (HashMap::<ValueId, Access>::new(), Vec::new());
        for piece in pieces {
            let (mut builder, mut stores, mut copies) = (Builder::default(), Vec::new(), HashMap::new());
            builder.groups.clone_from(&program.groups);
            for &task in &order.tasks[piece.clone()] {
                for id in order.operands(task) {
                    copies.entry(id).or_insert_with(|| match passed.get(&id) {
                        Some(access) => builder.load(access.clone()),
                        None => builder.push(program[id].op.clone(), program[id].element),
                    });
                }
                match task {
                    Task::Store(position) => {
                        let Store { mut access, value } = program.stores[position].clone();
                        access.rename(|id| copies[&id]);
                        stores.push(Store { access, value: copies[&value] });
                    }
                    Task::Value(id) => {
                        let (mut op, element) = (program[id].op.clone(), program[id].element);
                        op.rename(|id| copies[&id]);
                        let value = match op {
                            ValueOp::Accumulator(at) => builder.accumulator(program.accumulators[at].clone()),
                            op => builder.push(op, element),
                        };
                        copies.insert(id, value);
                        if order.last_uses[id.0] >= piece.end {
                            let span = if grouped[id.0] { spans[id.0].join(Span::PER_ROW) } else { spans[id.0] };
                            let access = program.domain.temporary(element, span, None, workspace, REASON)?;
                            passed.insert(id, access.clone());
                            stores.push(Store { access, value });
                        }
                    }
                }
            }
            let piece = builder.finish(program.domain.clone(), stores, program.pipelines.clone());
            programs.extend(piece.split_by_span().iter().filter_map(|piece| program.successor(piece)));
        }
        Ok(programs)
    }

    /// This program with each sum of products that outweighs `most` as an addition of shorter sums.
    pub(super) fn with_short_sums(&self, most: usize) -> Self {
        let mut builder = Builder::default();
        let stores = builder.import_with(self, |builder, _, value| {
            let ValueOp::Accumulator(position) = value.op else { return builder.push(value.op, value.element) };
            let Accumulator { element, ref products } = self.accumulators[position];
            let mut total = None;
            for products in products.chunks((most / products[0].weight()).max(1)) {
                let sum = builder.accumulator(Accumulator { element, products: products.to_vec() });
                total = Some(total.map_or(sum, |total| builder.map(ScalarOp::Add, element, &[total, sum])));
            }
            total.expect("an accumulator has a product")
        });
        builder.finish(self.domain.clone(), stores, self.pipelines.clone())
    }
}

impl Product {
    fn weight(&self) -> usize {
        self.inputs().count()
    }
}

/// A program's work in the order in which it is dealt out.
struct Order<'a> {
    program: &'a Program,
    /// Values that any piece can have for itself are left out, and each store follows the last of its values.
    tasks: Vec<Task>,
    is_task: Vec<bool>,
    /// The position of the last task that needs each value.
    last_uses: Vec<usize>,
}

impl<'a> Order<'a> {
    fn new(program: &'a Program) -> Self {
        // What is updated in place is loaded once, before it is stored.
        let stored: HashSet<_> = program.stores.iter().map(|store| store.access.buffer).collect();
        let (mut old_values, mut is_task) = (HashMap::new(), Vec::new());
        for id in program.ids() {
            let op = &program[id].op;
            let is_old = matches!(op, ValueOp::Load(load) if stored.contains(&load.buffer));
            is_task.push(is_old || op.joins_points() || !op.operands().is_empty());
            if let (ValueOp::Load(load), true) = (op, is_old) {
                old_values.insert(load.buffer, id);
            }
        }
        let mut stores_after = vec![Vec::new(); program.values.len()];
        for (position, store) in program.stores.iter().enumerate() {
            let last = store.values().chain(old_values.get(&store.access.buffer).copied()).fold(store.value, Ord::max);
            stores_after[last.0].push(Task::Store(position));
        }
        let tasks = program
            .ids()
            .zip(stores_after)
            .flat_map(|(id, stores)| is_task[id.0].then_some(Task::Value(id)).into_iter().chain(stores));

        let mut order = Self { program, tasks: tasks.collect(), is_task, last_uses: vec![0; program.values.len()] };
        for position in 0..order.tasks.len() {
            order.operands(order.tasks[position]).into_iter().for_each(|id| order.last_uses[id.0] = position);
        }
        order
    }

    fn operands(&self, task: Task) -> BTreeSet<ValueId> {
        match task {
            Task::Value(id) => self.program[id].op.operands().into_iter().collect(),
            Task::Store(position) => self.program.stores[position].values().collect(),
        }
    }

    /// The longest runs of tasks that stay within `most`, counting what they take from earlier runs and leave for later.
    fn pieces(&self, most: usize) -> Vec<std::ops::Range<usize>> {
        let mut pieces = Vec::new();
        let mut start = 0;
        while start < self.tasks.len() {
            let (mut taken, mut computed, mut weight) = (HashSet::new(), HashSet::new(), 0);
            let mut end = start;
            while let Some(&task) = self.tasks.get(end) {
                for id in self.operands(task) {
                    if computed.contains(&id) {
                        weight -= usize::from(self.last_uses[id.0] == end);
                    } else if taken.insert(id) {
                        weight += if self.is_task[id.0] { 1 } else { self.program.weight_of(id) };
                    }
                }
                // A value counts as passed on until its last use has joined this run.
                weight += 1;
                if let Task::Value(id) = task {
                    weight += self.program.weight_of(id);
                    computed.insert(id);
                }
                if weight > most && end > start {
                    break;
                }
                end += 1;
            }
            pieces.push(std::mem::replace(&mut start, end)..end);
        }
        pieces
    }
}
