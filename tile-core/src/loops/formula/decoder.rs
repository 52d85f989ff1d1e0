//! Which shortcuts one formula takes, and what an element then costs.

use smallvec::smallvec;

use super::codes::{Codes, Field};
use super::paired::{Entries, Level, Paired};
use crate::element::ElementType;
use crate::loops::epilogue_cost::issue_slots;
use crate::program::{Access, Formula, Grain, Program, ValueId, ValueOp};
use crate::scalar::ScalarOp;

/// The narrowest warp.
const LANES: i64 = 32;
/// The issue slots of a load from global memory, with its address and its guard.
const DIRECT_LOAD_SLOTS: f64 = 6.0;

pub struct Decoder<'a> {
    pub(super) formula: &'a Formula,
    /// The same values, whose spans then tell how they change along K.
    over_depth: Program,
    /// For each value, whether a load goes into it.
    is_loaded: Vec<bool>,
    pub(super) paired: Option<Paired>,
    /// For each value that is looked up in a table, the code that picks its entry.
    pub(super) tables: Vec<Option<Field>>,
}

impl<'a> Decoder<'a> {
    /// For a main loop that has `room` for a table of pairs, or not.
    pub fn new(formula: &'a Formula, room: bool) -> Self {
        let (over_depth, codes) = (formula.over_depth(), Codes::of(formula));
        let spans = over_depth.spans();
        let is_loaded = formula.computed_from(|id| matches!(formula[id].op, ValueOp::Load(_)));
        // The compiler never merges two shuffles, so what neighbours share is better computed.
        let table = |id: ValueId| {
            let is_worth_it = formula[id].element.is_float() && is_loaded[id.0] && spans[id.0].columns == Grain::EACH;
            codes.deciding(id).filter(|code| is_worth_it && code.mask < LANES)
        };
        Self {
            formula,
            paired: Paired::of(formula, &codes, room),
            tables: formula.ids().map(table).collect(),
            over_depth,
            is_loaded,
        }
    }

    /// What its table of pairs must hold, if it has one.
    pub fn pair_entries(&self) -> Option<Entries> {
        if let Level::Table { entries, .. } = self.paired?.level { Some(entries) } else { None }
    }

    /// The result before its last cast, which is done two at a time.
    pub(super) fn unrounded(&self) -> ValueId {
        let is_packed = |element: ElementType| element.is_float() || element == ElementType::I8;
        match &self.formula[self.formula.result()].op {
            ValueOp::Map(ScalarOp::Cast, _, from) if is_packed(self.formula[from[0]].element) => from[0],
            _ => self.formula.result(),
        }
    }

    /// The values that are computed for each element.
    pub(super) fn roots(&self) -> Vec<ValueId> {
        let mut roots = self.paired.as_ref().map_or(vec![self.unrounded()], Paired::roots);
        roots.extend(self.formula.row_sums());
        roots
    }

    /// For each value, whether `roots` need it, given that a table needs only its code.
    pub(super) fn needed_by(&self, roots: &[ValueId]) -> Vec<bool> {
        self.formula.needed_through(roots.iter().copied(), |id| match self.tables[id.0] {
            Some(code) => smallvec![code.unmasked],
            None => self.formula[id].op.operands(),
        })
    }

    /// The issue slots of one element, if four lanes divide each run of K and find the loads that are `staged` in shared memory.
    pub fn slots(&self, staged: impl Fn(&Access) -> bool) -> f64 {
        let (formula, spans, needed) = (self.formula, self.over_depth.spans(), self.needed_by(&self.roots()));
        let slots = |id: ValueId| {
            let each = match &formula[id].op {
                _ if self.tables[id.0].is_some() => 2.0,
                ValueOp::Load(load) if !staged(load) => DIRECT_LOAD_SLOTS,
                // Words that lie along K arrive four at a time.
                ValueOp::Load(load) if load.is_along_depth() => 0.25,
                ValueOp::Load(_) => 1.0,
                ValueOp::CheckedIndex { .. } => 4.0,
                ValueOp::Map(ScalarOp::Cast, ..) if formula[id].element.is_integer() => 0.0,
                _ => issue_slots(&formula[id]),
            };
            match spans[id.0].columns {
                Grain::Run(run) => each / (run as f64 / 4.0).max(run.min(2) as f64),
                Grain::Whole => 0.0,
            }
        };
        // What follows from positions alone is the same in every stage, or nearly.
        let computed: f64 = formula.ids().filter(|id| needed[id.0] && self.is_loaded[id.0]).map(slots).sum();
        let last_cast = if formula[self.unrounded()].element.bytes() == 1 { 2.0 } else { 0.5 };
        computed + formula.row_sums().len() as f64 + self.paired.as_ref().map_or(last_cast, Paired::slots)
    }
}

/// How the operands of one side are computed, in words for people.
pub fn describe(program: &Program, side: usize, room: bool) -> String {
    let decoder = Decoder::new(program.formulas_of(side).next().expect("that side is computed"), room);
    let needed = decoder.needed_by(&decoder.roots());
    let method = match decoder.paired {
        Some(_) if decoder.pair_entries().is_some() => "through a table of pairs",
        Some(_) => "in 16-bit pairs",
        None if needed.iter().zip(&decoder.tables).any(|(&needed, table)| needed && table.is_some()) => {
            "through a table"
        }
        None => "an element at a time",
    };
    let sums = if program.row_sums() > 0 { ", with sums along its rows" } else { "" };
    format!("the {} operand, {method}{sums}", ["left", "right"][side])
}
