//! Decides when each value of a program is computed, and what stays in registers meanwhile.
//!
//! A value is *fine* if it changes from column to column, and *coarse* otherwise. Fine values are computed in sweeps
//! over the fragment. A reduction, a swap, a scan or a top needs its whole input first, so it ends a sweep; the coarse values that
//! follow from it are computed before the next.

use super::reduce::Scope;
use super::scan::ScanShape;
use crate::element::ElementType;
use crate::graph::Over;
use crate::layout::{Digits, Holder, Layout};
use crate::program::{Access, Grain, Program, Reduce, Span, Store, Top, ValueId, ValueOp};
use crate::scalar::ScalarOp;

/// How the tiles of a work item cover its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coverage {
    /// An item is one tile. If the program reduces over columns, that tile holds whole rows.
    Tile,
    /// An item is a run of tiles along its rows, over which reductions keep a running state.
    Walk,
    /// An item is one tile of whole rows, and reductions over rows keep a running state over all of a block's items.
    Descent,
}

/// An axis of the fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Along {
    Rows,
    Columns,
}

/// A value that cannot be computed in a layout, so that the program must be cut there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsupported {
    /// A group reduction whose groups straddle the layout's digits.
    Groups(ValueId),
    /// A swap whose blocks straddle the layout's digits, or lie in different warps.
    Swap(ValueId),
    /// A scan or a top whose row or group is not one tile's, or is spread over threads in another way than it needs.
    Order(ValueId),
    /// A value that needs a reduction which is not complete until the work item ends.
    Unfinished(ValueId),
}

/// The level of a value that is known only once a work item has seen all its tiles.
pub(super) const AFTER_WALK: usize = usize::MAX;
/// That of a reduction over rows that is known only once a block has seen all its items.
pub(super) const AFTER_DESCENT: usize = AFTER_WALK - 1;

/// A program, ordered for one layout.
#[derive(Debug)]
pub struct Phases<'a> {
    pub program: &'a Program,
    pub layout: Layout,
    pub coverage: Coverage,
    /// Whether some tile may reach past the last column. Clearing it saves a reduction the masking of padding.
    pub pads_columns: bool,
    /// Whether a sum is of all the threads that hold a row. Otherwise each has its own, for its main loop to add up.
    pub merges_sums: bool,
    /// The expression for the number of columns, if the program is not the launch's own.
    pub column_end: &'static str,
    /// Whether each value is computed from a link, and so only once the tile's products are.
    pub(super) is_linked: Vec<bool>,
    /// Each value's span, widened to what the layout can exploit.
    pub(super) spans: Vec<Span>,
    /// The number of sweeps that must end before each value is known.
    pub(super) levels: Vec<usize>,
    pub(super) sweeps: Vec<Sweep>,
    /// The first and last sweep that needs each value that stays in registers.
    pub(super) kept: Vec<Option<(usize, usize)>>,
}

/// One pass over the fragment.
#[derive(Debug, Default)]
pub(super) struct Sweep {
    /// The fine values that it computes or takes from an earlier sweep, in order.
    pub values: Vec<ValueId>,
    /// The reductions that it feeds.
    pub reductions: Vec<ValueId>,
    /// The scans and tops that it feeds.
    pub ordered: Vec<ValueId>,
    /// The positions of the stores that it makes.
    pub stores: Vec<usize>,
}

impl<'a> Phases<'a> {
    pub fn new(program: &'a Program, layout: Layout, coverage: Coverage) -> Result<Self, Unsupported> {
        let (spans, levels, sweeps) = Default::default();
        let mut phases = Self {
            program,
            layout,
            coverage,
            pads_columns: true,
            merges_sums: true,
            column_end: "args.columns",
            is_linked: program
                .computed_from(|id| matches!(&program[id].op, ValueOp::Load(load) if load.link().is_some())),
            spans,
            levels,
            sweeps,
            kept: vec![None; program.values.len()],
        };
        for id in program.ids() {
            phases.classify(id)?;
        }
        phases.postpone();
        phases.fill_sweeps();
        Ok(phases)
    }

    fn classify(&mut self, id: ValueId) -> Result<(), Unsupported> {
        let op = &self.program[id].op;
        let mut span = self.widened(op.span(&self.spans));
        let mut level = op.operands().iter().map(|operand| self.levels[operand.0]).max().unwrap_or(0);
        if level == AFTER_WALK && (span.columns != Grain::Whole || matches!(op, ValueOp::Reduce(_) | ValueOp::Top(_))) {
            return Err(Unsupported::Unfinished(id));
        }
        match *op {
            ValueOp::Reduce(Reduce { over, partial, .. }) => match over {
                Over::Groups(_) if span.columns == Grain::EACH => return Err(Unsupported::Groups(id)),
                Over::Rows if !partial => return Err(Unsupported::Unfinished(id)),
                Over::Rows if self.coverage == Coverage::Descent => level = AFTER_DESCENT,
                Over::Columns if partial || self.coverage == Coverage::Walk => level = AFTER_WALK,
                _ => level += 1,
            },
            ValueOp::SwapColumns(_, width) => {
                self.swap(width).filter(|_| level != AFTER_WALK).ok_or(Unsupported::Swap(id))?;
                (span, level) = (Span::FULL, level + 1);
            }
            ValueOp::Scan(_, over) | ValueOp::Top(Top { over, .. }) => {
                let (columns, is_top) = (&self.layout.columns, matches!(op, ValueOp::Top(_)));
                let is_spread =
                    if is_top { columns.blocks() * columns.items() == 1 } else { ScanShape::of(columns).is_some() };
                if !is_spread || matches!(over, Over::Groups(width) if width != columns.extent() as usize) {
                    return Err(Unsupported::Order(id));
                }
                level += 1;
            }
            _ => {}
        }
        self.spans.push(span);
        self.levels.push(level);
        Ok(())
    }

    /// Moves what is only needed after a walk to there, so that it holds no register during it.
    fn postpone(&mut self) {
        let program = self.program;
        let is_late = |id: ValueId| self.levels[id.0] == AFTER_WALK;
        let folded = program.reductions().flat_map(|(id, _)| program[id].op.operands());
        let stored = program.stores.iter().filter(|store| !store.values().any(is_late)).flat_map(Store::values);
        let early = program.needed_by(folded.chain(stored));
        for id in program.ids().filter(|id| !early[id.0] && self.spans[id.0].columns == Grain::Whole) {
            if self.levels[id.0] == 0 {
                self.levels[id.0] = AFTER_WALK;
            }
        }
    }

    fn widened(&self, span: Span) -> Span {
        let rows = if span.rows == Grain::Whole { Grain::Whole } else { Grain::EACH };
        match span.columns {
            Grain::Run(width) if self.layout.columns.within(width).is_none() => Span { rows, columns: Grain::EACH },
            columns => Span { rows, columns },
        }
    }

    /// What tells neighbouring blocks of `width` columns apart, and the digits within such a block.
    pub(super) fn swap(&self, width: usize) -> Option<(Holder, Digits)> {
        let (block, pair) = (self.layout.columns.within(width)?, self.layout.columns.within(width.checked_mul(2)?)?);
        if pair.registers() > block.registers() {
            Some((Holder::Register, block))
        } else {
            (pair.lanes() > block.lanes()).then(|| (Holder::Lane(pair.lane_mask() ^ block.lane_mask()), block))
        }
    }

    fn fill_sweeps(&mut self) {
        // The values that each sweep must produce, whatever later sweeps want.
        let mut roots: Vec<(usize, ValueId)> = Vec::new();
        for id in self.program.ids() {
            let level = self.program[id].op.operands().iter().map(|operand| self.levels[operand.0]).max().unwrap_or(0);
            match self.program[id].op {
                ValueOp::Reduce(Reduce { input, .. }) => {
                    self.sweep(level).reductions.push(id);
                    roots.push((level, input));
                }
                ValueOp::SwapColumns(input, _) => roots.push((level, input)),
                ref op @ (ValueOp::Scan(..) | ValueOp::Top(_)) => {
                    roots.extend(op.operands().into_iter().map(|operand| (level, operand)));
                    self.sweep(level).ordered.push(id);
                }
                _ => {}
            }
        }
        for (position, store) in self.program.stores.iter().enumerate() {
            if self.store_span(store).columns == Grain::EACH
                && self.reduction(store.value).is_none_or(|r| r.over != Over::Rows)
            {
                let level = self.store_level(store);
                self.sweep(level).stores.push(position);
                roots.extend(store.access.values().chain([self.stored(store)]).map(|value| (level, value)));
            }
        }
        self.sweep(roots.iter().map(|&(level, _)| level).max().unwrap_or(0));

        // A pick leaves its input as it is, so that what follows it can mask that in place.
        let picks =
            |id: &ValueId| matches!(&self.program[*id].op, ValueOp::Reduce(reduce) if reduce.position.is_some());
        self.sweeps.iter_mut().for_each(|sweep| sweep.reductions.sort_by_key(|id| !picks(id)));

        let costly = self.costly();
        let mut first_sweep: Vec<Option<usize>> = vec![None; costly.len()];
        for sweep in 0..self.sweeps.len() {
            let mut wanted = vec![false; costly.len()];
            roots.iter().filter(|&&(level, _)| level == sweep).for_each(|(_, root)| wanted[root.0] = true);
            for id in self.program.ids().rev() {
                if !wanted[id.0] || !self.is_fine(id) {
                    continue;
                }
                self.sweeps[sweep].values.push(id);
                let first = *first_sweep[id.0].get_or_insert(sweep);
                match self.program[id].op {
                    ValueOp::Scan(..) => {}
                    _ if first < sweep && costly[id.0] => self.kept[id.0] = Some((first, sweep)),
                    ValueOp::SwapColumns(input, _) => {
                        self.kept[input.0] = first_sweep[input.0].map(|first| (first, sweep))
                    }
                    ref op => op.operands().iter().for_each(|operand| wanted[operand.0] = true),
                }
            }
            self.sweeps[sweep].values.reverse();
        }
    }

    fn sweep(&mut self, level: usize) -> &mut Sweep {
        self.sweeps.resize_with(self.sweeps.len().max(level + 1), Sweep::default);
        &mut self.sweeps[level]
    }

    /// Which values are worth keeping: those that come from a product or from a whole tile of memory.
    fn costly(&self) -> Vec<bool> {
        let mut costly: Vec<bool> = Vec::new();
        for (value, &span) in self.program.values.iter().zip(&self.spans) {
            let source = matches!(value.op, ValueOp::Load(_))
                || value.op.joins_points() && !matches!(value.op, ValueOp::Reduce(_));
            costly.push(
                self.program.domain.is_filled_by(span)
                    && (source || value.op.operands().iter().any(|operand| costly[operand.0])),
            );
        }
        costly
    }

    pub(super) fn is_fine(&self, id: ValueId) -> bool {
        self.spans[id.0].columns == Grain::EACH
    }

    pub(super) fn reduction(&self, id: ValueId) -> Option<&'a Reduce> {
        if let ValueOp::Reduce(reduce) = &self.program[id].op { Some(reduce) } else { None }
    }

    /// The points at which a store has to be considered.
    pub(super) fn store_span(&self, store: &Store) -> Span {
        self.widened(store.access.span(&self.spans)).join(self.spans[store.value.0])
    }

    pub(super) fn store_level(&self, store: &Store) -> usize {
        store.access.values().map(|value| self.levels[value.0]).fold(self.levels[store.value.0], usize::max)
    }

    /// What a sweep hands to a store: its value, but still in `f32` if that is only being rounded, since rounding two
    /// at a time takes half the instructions.
    pub(super) fn stored(&self, store: &Store) -> ValueId {
        match &self.program[store.value].op {
            ValueOp::Map(ScalarOp::Cast, _, operands)
                if store.access.element.is_narrow_float() && self.program[operands[0]].element == ElementType::F32 =>
            {
                operands[0]
            }
            _ => store.value,
        }
    }

    /// Whether a main loop is asked how to move this access.
    pub(super) fn is_transferable(&self, access: &Access) -> bool {
        access.link().is_none()
            && access.span(&self.spans).columns == Grain::EACH
            && !access.values().any(|value| self.is_fine(value))
    }

    /// The loads that a main loop is asked to move, once for each sweep that makes them, and whether each is per row.
    pub fn transferred_loads(&self) -> impl Iterator<Item = (&'a Access, bool)> + '_ {
        self.sweeps.iter().enumerate().flat_map(move |(number, sweep)| {
            sweep.values.iter().filter_map(move |&id| match &self.program[id].op {
                ValueOp::Load(access) if self.is_transferable(access) && !self.is_recalled(id, number) => {
                    Some((access, self.spans[id.0].rows != Grain::Whole))
                }
                _ => None,
            })
        })
    }

    /// The stores that a main loop is asked to move.
    pub fn transferred_stores(&self) -> impl Iterator<Item = &'a Access> + '_ {
        let stores = self.sweeps.iter().flat_map(|sweep| &sweep.stores);
        stores.map(|&position| &self.program.stores[position].access).filter(|access| self.is_transferred_store(access))
    }

    pub(super) fn is_transferred_store(&self, access: &Access) -> bool {
        self.is_transferable(access) && self.program.domain.is_filled_by(access.span(&self.program.spans()))
    }

    /// Whether a sweep takes this value from an earlier one.
    pub(super) fn is_recalled(&self, id: ValueId, sweep: usize) -> bool {
        self.kept[id.0].is_some_and(|(first, _)| first < sweep)
    }

    /// The shape of a thread's array for a coarse span, and the fragment's columns that share each entry.
    pub(super) fn coarse_shape(&self, span: Span) -> ([u32; 2], u32) {
        let rows = if span.rows == Grain::Whole { 1 } else { self.layout.rows.registers() };
        let run = self.run(span.columns).registers();
        ([rows, self.layout.columns.registers() / run], run)
    }

    /// The digits within one run of columns.
    pub(super) fn run(&self, grain: Grain) -> Digits {
        match grain {
            Grain::Run(width) => self.layout.columns.within(width).expect("spans are widened to the layout"),
            Grain::Whole => self.layout.columns.clone(),
        }
    }

    /// The registers of each thread that hold whole fragments at once, at the fullest moment.
    pub fn fragment_registers(&self) -> u32 {
        let words = |element: ElementType| element.bytes().div_ceil(4) as u32;
        let after = |sweep: usize| {
            let live = |id: &ValueId| match self.program[*id].op {
                ValueOp::Accumulator(_) => self.last_use(*id) > Some(sweep),
                ValueOp::Scan(..) => self.levels[id.0] <= sweep + 1 && self.last_use(*id) > Some(sweep),
                ValueOp::Top(_) => self.levels[id.0] == sweep + 1,
                _ => self.kept[id.0].is_some_and(|(first, last)| first <= sweep && sweep < last),
            };
            self.program.ids().filter(live).map(|id| words(self.program[id].element)).sum()
        };
        let accumulators = self.program.accumulators.iter().map(|accumulator| words(accumulator.element)).sum();
        (0..self.sweeps.len()).map(after).fold(accumulators, u32::max) * self.layout.registers()
    }

    fn last_use(&self, id: ValueId) -> Option<usize> {
        let swept = self.sweeps.iter().rposition(|sweep| sweep.values.binary_search(&id).is_ok());
        swept.max(self.kept[id.0].map(|(_, last)| last))
    }

    /// The registers of each thread that hold coarse values and reduction states during a sweep, at the most.
    pub fn coarse_registers(&self) -> u32 {
        let during = |sweep: &Sweep| {
            let mut used: Vec<ValueId> = sweep.values.iter().flat_map(|&id| self.program[id].op.operands()).collect();
            used.extend(&sweep.reductions);
            used.retain(|&id| !self.is_fine(id) && self.spans[id.0] != Span::UNIFORM);
            used.sort_unstable();
            used.dedup();
            let registers = |id: ValueId| {
                let bytes = match self.reduction(id).filter(|_| sweep.reductions.contains(&id)) {
                    Some(reduce) => self.running_bytes(reduce),
                    None => self.program[id].element.bytes() as u32,
                };
                self.coarse_shape(self.spans[id.0]).0.iter().product::<u32>() * bytes.div_ceil(4)
            };
            used.into_iter().map(registers).sum()
        };
        self.sweeps.iter().map(during).max().unwrap_or(0) + self.descent_registers()
    }

    /// The registers that each column of a step needs beside its accumulators: a reduction folds a copy, and a
    /// 64-bit value does not fit in place.
    pub fn step_words(&self) -> u32 {
        let is_wide = |id: ValueId| self.is_fine(id) && self.program[id].element.bytes() == 8;
        // Each reduction down the columns has a state and both rows' copies, all live together.
        let down_columns = self.program.reductions().filter(|(_, reduce)| reduce.over == Over::Rows).count() as u32;
        let folding = u32::from(self.program.reductions().next().is_some()).max(3 * down_columns);
        folding + 2 * u32::from(self.program.ids().any(is_wide))
    }

    /// Whether the steps along an axis need not be unrolled. Registers cannot be indexed, so nothing but the sums may be
    /// held that changes along it.
    pub fn can_loop(&self, along: Along) -> bool {
        let is_held = |span: &Span| match along {
            Along::Rows => span.columns != Grain::EACH && span.rows != Grain::Whole,
            Along::Columns => span.columns != Grain::EACH && span.columns != Grain::Whole,
        };
        self.sweeps.len() == 1 && self.sweeps[0].ordered.is_empty() && !self.spans.iter().any(is_held)
    }

    /// The number of passes over the fragment.
    pub fn sweep_count(&self) -> usize {
        self.sweeps.len()
    }

    /// The shared memory through which the warps of the layout combine reductions, scans and tops. It must be 16-byte
    /// aligned.
    pub fn exchange_bytes(&self) -> u32 {
        self.rounds_bytes() + self.top_bytes()
    }

    /// The part of that which the exchanges take.
    pub(super) fn rounds_bytes(&self) -> u32 {
        2 * (self.round_bytes(Scope::Block) + self.round_bytes(Scope::Cluster))
    }

    /// The widest scope that any reduction needs, in words for people.
    pub fn reduction_scope(&self) -> Option<&'static str> {
        let widest = self
            .program
            .ids()
            .filter_map(|id| self.reduction(id))
            .map(|reduce| (reduce.partial, self.scope(reduce)))
            .max()?;
        Some(match widest {
            (true, _) => "the grid, through partials",
            (_, Scope::Cluster) => "a cluster",
            (_, Scope::Block) => "a block",
            (_, Scope::Warp) => "registers",
        })
    }
}
