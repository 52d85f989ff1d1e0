//! The code for reductions: each thread folds what it holds, and states are merged over the smallest scope that holds
//! the rest.

use super::phases::{AFTER_DESCENT, AFTER_WALK};
use super::sweep::SweepCode;
use super::value::apply;
use super::{Coverage, Phases};
use crate::element::{ElementType, Number};
use crate::emit::{Code, KernelBuilder, emit};
use crate::graph::Over;
use crate::layout::Digits;
use crate::program::{Grain, Program, Reduce, ValueId, ValueOp};
use crate::scalar::{Precision, Reduction, ScalarOp};

/// The threads that hold the values of one reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Warp,
    Block,
    Cluster,
}

impl Scope {
    /// The object through which states travel between warps.
    pub(super) fn exchange(self) -> &'static str {
        if self == Self::Cluster { "cluster_exchange" } else { "block_exchange" }
    }
}

/// The values that a `Shortlist` of `device/reduction.h` keeps for a row, and the most rows that have room for them.
const SHORTLISTED_VALUES: u32 = 8;
const SHORTLISTED_ROWS: u32 = 4;

/// The size of a reduction's state in `device/reduction.h`.
fn state_bytes(program: &Program, reduce: &Reduce) -> u32 {
    let value = program[reduce.input].element.bytes().max(4) as u32;
    match reduce.kind {
        Reduction::ArgMax | Reduction::ArgMin => 2 * value.max(position_type(program).bytes() as u32),
        Reduction::LogSumExp => 2 * value,
        _ => value,
    }
}

/// The narrowest type that holds any position, padding included.
fn position_type(program: &Program) -> ElementType {
    let fits = i32::try_from(program.domain.rows.max(program.domain.columns)).is_ok();
    if fits { ElementType::U32 } else { ElementType::I64 }
}

impl Phases<'_> {
    pub(super) fn reduce(&self, id: ValueId) -> &Reduce {
        self.reduction(id).expect("only reductions are listed as such")
    }

    /// Whether a reduction is a search along a walk that leaves finding the position to its end. That only pays after a
    /// product, since any other kernel waits for memory.
    fn is_shortlisted(&self, reduce: &Reduce) -> bool {
        let is_long = reduce.over == Over::Columns && self.coverage == Coverage::Walk;
        let fits = self.layout.rows.registers() <= SHORTLISTED_ROWS && self.program[reduce.input].element.bytes() <= 4;
        reduce.kind.extreme().is_some() && is_long && fits && !self.program.accumulators.is_empty()
    }

    /// The value whose squares a fast sum takes in, each with one multiply-add.
    fn squared(&self, id: ValueId) -> Option<ValueId> {
        let (reduce, sweep) = (self.reduce(id), self.sweeps.iter().find(|sweep| sweep.reductions.contains(&id))?);
        let ValueOp::Map(ScalarOp::Mul, Precision::Fast, factors) = &self.program[reduce.input].op else { return None };
        let is_sum = reduce.kind == Reduction::Sum && self.program[id].element == ElementType::F32;
        (is_sum && factors[0] == factors[1] && sweep.values.binary_search(&factors[0]).is_ok()).then_some(factors[0])
    }

    /// The bytes that a thread holds for each result of a reduction while it is being fed.
    pub(super) fn running_bytes(&self, reduce: &Reduce) -> u32 {
        state_bytes(self.program, reduce) + if self.is_shortlisted(reduce) { 4 * SHORTLISTED_VALUES } else { 0 }
    }

    /// The digits that a reduction folds away.
    fn folded(&self, reduce: &Reduce) -> Digits {
        match reduce.over {
            Over::Rows => self.layout.rows.clone(),
            Over::Columns => self.run(Grain::Whole),
            Over::Groups(width) => self.run(Grain::Run(width)),
        }
    }

    pub(super) fn scope(&self, reduce: &Reduce) -> Scope {
        let folded = self.folded(reduce);
        match reduce.over {
            _ if folded.blocks() > 1 => Scope::Cluster,
            Over::Rows if self.coverage == Coverage::Descent && folded.threads() == 1 => Scope::Warp,
            // Results go through shared memory even from one warp, to be stored side by side.
            Over::Rows => Scope::Block,
            _ if folded.warps() > 1 => Scope::Block,
            _ => Scope::Warp,
        }
    }

    /// The results that one tile gives.
    fn results(&self, reduce: &Reduce) -> u32 {
        self.layout.rows.extent() * self.layout.columns.extent() / self.folded(reduce).extent()
    }

    /// The bytes of states that the warps of a reduction exchange.
    fn exchanged_bytes(&self, id: ValueId) -> u32 {
        let reduce = self.reduce(id);
        self.folded(reduce).warps() * self.results(reduce) * state_bytes(self.program, reduce)
    }

    /// The reductions that are merged together over `scope` once `level` sweeps have ended, each with its offset in
    /// the exchange's buffer.
    fn round(&self, level: usize, scope: Scope) -> impl Iterator<Item = (ValueId, u32)> + '_ {
        let members = self.sweeps.iter().flat_map(|sweep| &sweep.reductions);
        let members = members.filter(move |&&id| self.levels[id.0] == level && self.scope(self.reduce(id)) == scope);
        members.scan(0, |end, &id| {
            Some((id, std::mem::replace(end, *end + self.exchanged_bytes(id).next_multiple_of(16))))
        })
    }

    /// The size of the largest round over `scope`.
    pub(super) fn round_bytes(&self, scope: Scope) -> u32 {
        let rounds =
            (1..=self.sweeps.len()).chain([AFTER_DESCENT, AFTER_WALK]).flat_map(|level| self.round(level, scope));
        let ends = rounds.map(|(id, offset)| offset + self.exchanged_bytes(id));
        ends.chain(self.scan_bytes(scope)).max().unwrap_or(0).next_multiple_of(16)
    }

    /// Defines the state type of each reduction, and declares the exchanges among `members`.
    pub(super) fn define_reductions(&self, builder: &mut KernelBuilder, members: &mut Code) {
        for &id in self.sweeps.iter().flat_map(|sweep| &sweep.reductions) {
            builder.include("reduction.h");
            let definition = self.state_type(id, builder);
            builder.definitions.append(&definition);
        }
        let (block, cluster) = (self.round_bytes(Scope::Block), self.round_bytes(Scope::Cluster));
        if block > 0 {
            builder.include("reduction.h");
            emit!(members, "BlockExchange<Block, {block}> block_exchange{{block, block.exchange_area()}};");
        }
        if cluster > 0 {
            builder.include("cluster_exchange.cuh");
            let (blocks, area) = (self.layout.columns.blocks(), 2 * block);
            emit!(
                members,
                "ClusterExchange<Block, {cluster}, {blocks}> cluster_exchange{{block, block.exchange_area() + {area}}};"
            );
        }
    }

    fn state_type(&self, id: ValueId, builder: &mut KernelBuilder) -> Code {
        let &Reduce { kind, input, precision, .. } = self.reduce(id);
        let element = self.program[input].element;
        let (state, combine, identity) = match kind {
            Reduction::Sum if self.squared(id).is_some() => ("SumOfSquares", ScalarOp::Add, Number::zero(element)),
            Reduction::Sum => ("Fold", ScalarOp::Add, Number::zero(element)),
            Reduction::Pick => ("Pick", ScalarOp::Add, Number::zero(element)),
            Reduction::Max => ("Fold", ScalarOp::Maximum, Number::lowest(element)),
            Reduction::Min => ("Fold", ScalarOp::Minimum, Number::highest(element)),
            Reduction::ArgMax => ("ArgExtreme", ScalarOp::Maximum, Number::lowest(element)),
            Reduction::ArgMin => ("ArgExtreme", ScalarOp::Minimum, Number::highest(element)),
            Reduction::LogSumExp => ("LogSumExp", ScalarOp::Maximum, Number::lowest(element)),
        };
        let mut code = Code::default();
        let mut function = |name: &str, op, precision, operands: &[_]| {
            let parameters: Vec<_> = operands.iter().map(|(_, operand)| format!("Value {operand}")).collect();
            let body = apply(op, element, operands, precision, builder);
            format!("TILE_DEVICE static Value {name}({}) {{ return {body}; }}", parameters.join(", "))
        };
        emit!(code, "struct Operations{} {{\nusing Value = {element};", id.0);
        emit!(code, "TILE_DEVICE static Value identity() {{ return {}; }}", identity.device_literal());
        code.line(&function("combine", combine, precision, &[(element, "a"), (element, "b")]));
        if kind == Reduction::LogSumExp {
            code.line(&function("exponential", ScalarOp::Exp, precision, &[(element, "a")]));
            code.line(&function("logarithm", ScalarOp::Ln, Precision::Exact, &[(element, "a")]));
        }
        let has_position = kind == Reduction::Pick || kind.extreme().is_some();
        let position =
            if has_position { format!(", u{}", 8 * position_type(self.program).bytes()) } else { String::new() };
        emit!(code, "}};\nusing State{0} = {state}<Operations{0}{position}>;", id.0);
        emit!(code, "static_assert(sizeof(State{}) == {});\n", id.0, state_bytes(self.program, self.reduce(id)));
        code
    }

    /// Declares the states of the reductions along rows' columns that are known at `level`.
    pub(super) fn declare_states(&self, level: usize, code: &mut Code) {
        for id in self.program.ids().filter(|&id| self.levels[id.0] == level) {
            if let Some(reduce) = self.reduction(id).filter(|reduce| reduce.over != Over::Rows) {
                let ([rows, groups], _) = self.coarse_shape(self.spans[id.0]);
                emit!(code, "State{0} state{0}[{rows}][{groups}];", id.0);
                if self.is_shortlisted(reduce) {
                    emit!(code, "Shortlist<State{0}, {SHORTLISTED_VALUES}> shortlist{0}[{rows}][{groups}];", id.0);
                }
            }
        }
    }

    /// The expression for the `state` or the `shortlist` of such a reduction at the element `i`, `j`.
    pub(super) fn running(&self, name: &str, id: ValueId) -> String {
        let owner = if self.levels[id.0] == AFTER_WALK { "item." } else { "" };
        format!("{owner}{name}{}{}", id.0, self.coarse_index(self.spans[id.0]))
    }

    /// Folds each step's values into the thread's states.
    pub(super) fn emit_absorb(&self, id: ValueId, [rows, columns]: [u32; 2], parts: &mut SweepCode) {
        let (reduce, number) = (self.reduce(id), id.0);
        let (element, input) = (self.program[reduce.input].element, self.at(self.squared(id).unwrap_or(reduce.input)));
        let code = &mut parts.after_step;
        if reduce.over == Over::Rows {
            let descends = self.coverage == Coverage::Descent;
            (!descends).then(|| emit!(parts.before_columns, "State{number} state{number}[{columns}];"));
            emit!(parts.before_step, "{element} folded{number}[{columns}][{rows}];");
            emit!(parts.element, "folded{number}[dj][di] = {input};");
            emit!(code, "mask_padding<Rows, State{number}>(folded{number}, i0, rows_left);");
            code.unrolled("dj", columns, 1);
            let state = format!("state{number}[{}dj]", if descends { "j0 + " } else { "" });
            emit!(code, "{state}.absorb<Rows, {rows}>(folded{number}[dj], row + Rows::offset(i0));");
            code.close(1);
            (!descends).then(|| self.emit_scatter(id, &mut parts.after_columns));
            return;
        }

        let span = self.spans[id.0];
        let Grain::Run(chunk) = Grain::Run(columns as usize).join(Grain::Run(self.coarse_shape(span).1 as usize))
        else {
            unreachable!("runs join to a run")
        };
        let wanted = reduce.position.map(|position| format!(", {}", self.at(position))).unwrap_or_default();
        emit!(parts.before_step, "{element} folded{number}[{rows}][{columns}];");
        emit!(parts.element, "folded{number}[di][dj] = {input};");
        // A pick never wants a column of padding.
        if self.pads_columns && reduce.kind != Reduction::Pick {
            emit!(code, "mask_padding<Columns, State{number}>(folded{number}, j0, columns_left);");
        }
        code.unrolled("di", rows, 1);
        code.unrolled("dj", columns, chunk as u32);
        emit!(code, "const int i = i0 + di, j = j0 + dj;");
        let name = if self.is_shortlisted(reduce) { "shortlist" } else { "state" };
        let state = self.running(name, id);
        emit!(code, "{state}.absorb<Columns, {chunk}>(folded{number}[di] + dj, column + Columns::offset(j){wanted});");
        code.close(2);
    }

    /// The expression for the place in the exchange's buffer of the state that `warp` has for `result`.
    fn slot(&self, id: ValueId, warp: &str, result: &str) -> String {
        let reduce = self.reduce(id);
        let mut round = self.round(self.levels[id.0], self.scope(reduce));
        let (_, offset) = round.find(|&(member, _)| member == id).expect("a reduction is in its own round");
        format!("{offset} + (({warp}) * {} + {result}) * {}", self.results(reduce), state_bytes(self.program, reduce))
    }

    /// Merges a step's column states over the warp, and leaves them for the block to finish.
    pub(super) fn emit_scatter(&self, id: ValueId, code: &mut Code) {
        let rows = &self.layout.rows;
        let slot = self.slot(id, &rows.warp_number(), "thread_column + Columns::offset(j0 + dj)");
        emit!(code, "merge_and_share<{}>(state{1}, block.lane, [&](int dj, State{1} state) {{", rows.lane_mask(), id.0);
        emit!(code, "block_exchange.put({slot}, state);\n}});");
    }

    /// Merges the states of the reductions that are known at `level`, so that `finish` gives their results.
    pub(super) fn emit_merges(&self, level: usize, builder: &mut KernelBuilder, code: &mut Code) {
        for scope in [Scope::Warp, Scope::Block, Scope::Cluster] {
            let (mut reads, mut bytes) = (Code::default(), 0);
            for (id, _) in self.round(level, scope) {
                bytes += self.exchanged_bytes(id);
                if self.reduce(id).over == Over::Rows && scope == Scope::Warp {
                    self.emit_own_partials(id, builder, code);
                } else if self.reduce(id).over == Over::Rows {
                    self.emit_column_partials(id, builder, &mut reads);
                } else if self.merges_sums || self.reduce(id).kind != Reduction::Sum {
                    self.emit_merge(id, code, &mut reads);
                }
            }
            if scope != Scope::Warp && bytes > 0 {
                emit!(code, "{}.complete({bytes});", scope.exchange());
                code.append(&reads);
            }
        }
    }

    fn emit_merge(&self, id: ValueId, writes: &mut Code, reads: &mut Code) {
        let (reduce, span) = (self.reduce(id), self.spans[id.0]);
        let (folded, scope) = (self.folded(reduce), self.scope(reduce));
        let (state, mask) = (self.running("state", id), folded.lane_mask());
        let mut merge = format!("merge_lanes<{mask}>({state}, block.lane);");
        if self.is_shortlisted(reduce) {
            merge = format!("{state} = {}.searched<Columns>();\n{merge}", self.running("shortlist", id));
        }
        if scope != Scope::Warp {
            let mut result = format!("{} + Rows::offset(i)", self.layout.rows.thread_position());
            if let Grain::Run(width) = span.columns {
                result += &format!(" + (thread_column + Columns::offset(j)) / {width} * {}", self.layout.rows.extent());
            }
            let (exchange, slot) = (scope.exchange(), self.slot(id, &folded.warp_number(), &result));
            merge += &format!("\n{exchange}.template share<{mask}>({slot}, {state});");
            let (warps, slot) = (folded.warps(), self.slot(id, "warp", &result));
            let read = format!("[&](int warp) {{ return {exchange}.template get<State{}>({slot}); }}", id.0);
            self.for_each(span, &format!("{state} = merge_warps<{warps}, {mask}>(block.lane, {read});"), reads);
        }
        self.for_each(span, &merge, writes);
    }

    /// Stores what the block has of a reduction over rows, with the tile's columns dealt out among its threads.
    fn emit_column_partials(&self, id: ValueId, builder: &mut KernelBuilder, code: &mut Code) {
        let (rows, columns) = (&self.layout.rows, &self.layout.columns);
        let lanes = rows.lanes() * columns.lanes();
        let threads = lanes * rows.warps() * columns.warps() / columns.blocks();
        let own = columns.extent() / columns.blocks();
        let first = if columns.blocks() > 1 { format!("block.rank * {own}") } else { "0".into() };
        emit!(code, "for (int n = block.warp * {lanes} + block.lane; n < {own}; n += {threads}) {{");
        emit!(code, "const i64 column = block.column() + {first} + n;\nconstexpr int j = 0;");
        let slot = self.slot(id, "warp", &format!("{first} + n"));
        let read = format!("[&](int warp) {{ return block_exchange.template get<State{}>({slot}); }}", id.0);
        emit!(code, "const auto result = merge_warps<{}, 0>(0, {read}).finish();", rows.warps());
        for store in self.program.stores.iter().filter(|store| store.value == id) {
            let pointer = self.pointer(&store.access, builder);
            emit!(code, "if (column < args.columns && block.row() < args.rows) *({pointer}) = result;");
        }
        code.close(1);
    }
}
