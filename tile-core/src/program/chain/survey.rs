//! The programs that tell, before a block of keys is loaded, whether masks hide all of it, some or none.
//!
//! They bound each mask over a tile's rows and the block's keys. What is the same for all keys is computed exactly at
//! each row. A tensor with an integer for each key is *summarised* by an earlier launch, as each block's least and most.

use super::bounds::Interval;
use super::{Chain, Mask};
use crate::PlanError;
use crate::element::ElementType::{self, Bool, I64};
use crate::element::Number;
use crate::graph::Over;
use crate::program::builder::Builder;
use crate::program::{Access, Domain, Grain, Link, Program, Source, Span, Store, ValueId, ValueOp, Workspace};
use crate::scalar::{Reduction, ScalarOp};

const REASON: &str = "the least and the most in each block of keys tell which blocks a mask hides";

/// Both programs run at one point.
pub struct Survey {
    /// Its outputs are integers of a row.
    pub rows: Program,
    /// It runs at a block's first key. Its inputs are the least and the most of each of those integers in a tile. Its
    /// outputs say whether the block is hidden, whether no mask touches it, and whether its keys, and its values, all
    /// have their own lines.
    pub block: Program,
}

struct Surveyor<'a> {
    /// Each tensor that is summarised, with the program that does so.
    summaries: Vec<(&'a Access, &'a Program)>,
    keys: usize,
    block: Builder,
    rows: Builder,
    of_rows: Vec<ValueId>,
}

impl Chain {
    /// Each program that a survey looks into, with the values that it wants bounds of.
    fn surveyed(&self, masks: &[Mask]) -> impl Iterator<Item = (&Program, Vec<ValueId>)> {
        let lines =
            self.lines.iter().flatten().filter(|lines| !lines.is_gathered).map(|lines| &self.programs[lines.program]);
        let masks = (self.feeder(), masks.iter().map(|mask| mask.value).collect());
        [masks].into_iter().chain(lines.map(|program| (program, vec![program.stores[0].value])))
    }

    /// The values that a survey depends on.
    fn surveyed_values(&self, masks: &[Mask]) -> impl Iterator<Item = &ValueOp> {
        self.surveyed(masks).flat_map(|(program, roots)| {
            let values = program.values.iter().zip(program.needed_by(roots));
            values.filter_map(|(value, is_needed)| is_needed.then_some(&value.op))
        })
    }

    /// The tensors among those.
    pub fn surveyed_loads(&self, masks: &[Mask]) -> Vec<&Access> {
        let mut loads = Vec::new();
        for op in self.surveyed_values(masks) {
            if let ValueOp::Load(load) = op
                && !loads.contains(&load)
            {
                loads.push(load);
            }
        }
        loads
    }

    /// Whether a survey may differ along a batch dimension.
    pub fn survey_depends_on(&self, masks: &[Mask], dimension: usize) -> bool {
        self.surveyed_values(masks).any(|op| match op {
            ValueOp::Load(load) => load.depends_on(Source::Batch(dimension)),
            op => matches!(op, ValueOp::Coordinate(at) if at.source == Source::Batch(dimension)),
        })
    }

    fn summarised_loads(&self, masks: &[Mask]) -> impl Iterator<Item = &Access> {
        let is_by_key = |load: &&Access| {
            load.values().next().is_none() && load.depends_on(Source::Column) && !load.depends_on(Source::Row)
        };
        self.surveyed_loads(masks).into_iter().filter(|load| !load.element.is_float()).filter(is_by_key)
    }

    /// The programs that summarise tensors over blocks of so many `keys`. They have the chain's batch dimensions.
    pub fn summaries(&self, masks: &[Mask], keys: usize, workspace: &mut Workspace) -> Result<Vec<Program>, PlanError> {
        let Domain { batch, columns, .. } = &self.feeder().domain;
        let summary = |load: &Access| {
            let own = |(at, &extent)| if load.depends_on(Source::Batch(at)) { extent } else { 1 };
            let domain = Domain { batch: batch.iter().enumerate().map(own).collect(), rows: 1, columns: *columns };
            let (mut builder, mut stores) = (Builder::default(), Vec::new());
            let loaded = builder.load(load.clone());
            let input = builder.map(ScalarOp::Cast, I64, &[loaded]);
            for kind in [Reduction::Min, Reduction::Max] {
                let span = Span { rows: Grain::Whole, columns: Grain::Run(keys) };
                let access = domain.temporary(I64, span, None, workspace, REASON)?;
                stores.push(Store { access, value: builder.reduce(kind, Over::Groups(keys), input) });
            }
            Ok(builder.finish(domain, stores, Vec::new()))
        };
        self.summarised_loads(masks).map(summary).collect()
    }

    /// The survey of blocks of so many `keys`, given their [summaries](Self::summaries).
    pub fn survey(&self, masks: &[Mask], keys: usize, summaries: &[Program]) -> Survey {
        let (block, rows, of_rows) = Default::default();
        let summaries = self.summarised_loads(masks).zip(summaries).collect();
        let mut surveyor = Surveyor { summaries, keys, block, rows, of_rows };
        let intervals: Vec<_> =
            self.surveyed(masks).map(|(program, roots)| surveyor.intervals(program, &roots)).collect();
        let Surveyor { mut block, rows, of_rows, .. } = surveyor;

        let [never, always] = block.any_value(Bool);
        let (mut is_hidden, mut is_whole) = (never, always);
        for (mask, &interval) in masks.iter().zip(&intervals[0]) {
            let [surely, maybe] = if mask.keeps { interval } else { block.interval(ScalarOp::Not, Bool, &[interval]) };
            is_whole = block.map(ScalarOp::And, Bool, &[is_whole, surely]);
            if mask.hides {
                let hides_all = block.map(ScalarOp::Not, Bool, &[maybe]);
                is_hidden = block.map(ScalarOp::Or, Bool, &[is_hidden, hides_all]);
            }
        }
        let (mut of_lines, zero) = (intervals[1..].iter(), block.constant(Number::zero(I64)));
        let are_own = self.lines.map(|lines| match lines {
            None => always,
            Some(lines) if lines.is_gathered => never,
            Some(_) => block.map(ScalarOp::Ge, Bool, &[of_lines.next().expect("they were surveyed")[0][0], zero]),
        });

        let finish = |mut builder: Builder, outputs: &[ValueId]| {
            let store = |(position, &value)| Store {
                access: Link::Output(position).into(),
                value: builder.map(ScalarOp::Cast, I64, &[value]),
            };
            let stores = outputs.iter().enumerate().map(store).collect();
            builder.finish(self.feeder().domain.clone(), stores, Vec::new()).pruned()
        };
        Survey { rows: finish(rows, &of_rows), block: finish(block, &[is_hidden, is_whole, are_own[0], are_own[1]]) }
    }
}

impl Surveyor<'_> {
    fn intervals(&mut self, program: &Program, roots: &[ValueId]) -> Vec<Interval> {
        let spans = program.spans();
        let has_rule = |id: ValueId| match &program[id].op {
            ValueOp::Map(_, _, operands) => {
                spans[id.0].columns != Grain::Whole && operands.iter().all(|id| !program[*id].element.is_float())
            }
            _ => false,
        };
        let mut is_wanted = vec![false; spans.len()];
        roots.iter().for_each(|root| is_wanted[root.0] = true);
        for id in program.ids().rev() {
            if is_wanted[id.0] && has_rule(id) {
                program[id].op.operands().iter().for_each(|operand| is_wanted[operand.0] = true);
            }
        }

        let mut intervals = vec![[ValueId(usize::MAX); 2]; spans.len()];
        for id in program.ids().filter(|id| is_wanted[id.0]) {
            let element = program[id].element;
            intervals[id.0] = match &program[id].op {
                ValueOp::Map(op, _, operands) if has_rule(id) => {
                    self.block.interval(*op, element, &operands.iter().map(|id| intervals[id.0]).collect::<Vec<_>>())
                }
                _ => match self.leaf(program, id, spans[id.0]) {
                    Some(ends) => ends.map(|end| self.block.map(ScalarOp::Cast, kind(element), &[end])),
                    None => self.block.any_value(element),
                },
            };
        }
        roots.iter().map(|root| intervals[root.0]).collect()
    }

    /// The least and the most of a value that is not bounded by way of its operands, if they can be had.
    fn leaf(&mut self, program: &Program, id: ValueId, span: Span) -> Option<Interval> {
        match &program[id].op {
            _ if span == Span::UNIFORM => Some([self.block.copy(program, id); 2]),
            _ if span.columns == Grain::Whole => {
                self.of_rows.push(self.rows.copy(program, id));
                Some([2, 1].map(|back| self.block.load(Link::Input(2 * self.of_rows.len() - back).into())))
            }
            op if *op == ValueOp::Coordinate(Source::Column.into()) => {
                let (first, more) = (self.block.push(op.clone(), I64), Number::from_i64(I64, self.keys as i64 - 1));
                let more = self.block.constant(more);
                Some([first, self.block.map(ScalarOp::Add, I64, &[first, more])])
            }
            ValueOp::Load(load) => {
                let &(_, summary) = self.summaries.iter().find(|(known, _)| *known == load)?;
                Some([0, 1].map(|end| self.block.load(summary.stores[end].access.clone())))
            }
            _ => None,
        }
    }
}

/// The type of the ends of an [`Interval`].
fn kind(element: ElementType) -> ElementType {
    if element == Bool { Bool } else { I64 }
}
