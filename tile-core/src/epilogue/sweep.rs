//! The code for one pass over a thread's fragment, a step at a time.

use super::value::apply;
use super::{Along, Direction, Phases, Request, Transfer, Transfers};
use crate::emit::{Code, KernelBuilder, emit};
use crate::program::{Grain, LookupKind, Store, ValueId, ValueOp};
use crate::scalar::{Precision, ScalarOp};

/// The places in a sweep's loops where code can go.
#[derive(Default)]
pub(super) struct SweepCode {
    pub before_columns: Code,
    pub before_step: Code,
    /// For each element `i`, `j`, which is `di`, `dj` within the step.
    pub element: Code,
    pub after_step: Code,
    pub after_columns: Code,
    /// What a step loads, and what it stores, in words for people.
    moves: [Vec<String>; 2],
}

/// Writes sweeps, and collects the transfers that they ask for.
pub(super) struct Sweeper<'a, 'b> {
    pub phases: &'a Phases<'a>,
    pub transfers: &'a mut dyn Transfers,
    pub builder: &'a mut KernelBuilder<'b>,
    pub granted: Vec<Transfer>,
}

impl Sweeper<'_, '_> {
    pub fn emit(&mut self, number: usize, code: &mut Code) {
        let (phases, step) = (self.phases, self.transfers.step());
        let (rows, columns) = (phases.layout.rows.registers(), phases.layout.columns.registers());
        let sweep = &phases.sweeps[number];
        let (mut parts, granted_before) = (SweepCode::default(), self.granted.len());
        for &id in &sweep.values {
            let (element, expression) = (phases.program[id].element, self.value(id, number, &mut parts));
            emit!(parts.element, "const {element} v{} = {expression};", id.0);
            if phases.kept[id.0].is_some_and(|(first, _)| first == number) {
                emit!(code, "{element} kept{}[{rows}][{columns}];", id.0);
                emit!(parts.element, "kept{0}[i][j] = v{0};", id.0);
            }
        }
        // Reductions come first, since they free their registers at once.
        for &id in &sweep.reductions {
            phases.emit_absorb(id, step, &mut parts);
        }
        for &id in &sweep.ordered {
            match &phases.program[id].op {
                ValueOp::Top(top) => phases.collect_keys(id, top, code, &mut parts),
                scan => phases.collect_terms(id, scan.operands()[0], code, &mut parts),
            }
        }
        for &position in &sweep.stores {
            self.store(position, &phases.program.stores[position], &mut parts);
        }
        self.granted[granted_before..].iter().for_each(|transfer| parts.after_step.append(&transfer.after_step));

        let ([loads, stores], slices) = (&parts.moves, rows / step[0] * (columns / step[1]));
        let work = if sweep.reductions.is_empty() { "compute" } else { "compute and reduce" };
        let (slice, advance) = (format!("slice {}x{}", step[0], step[1]), format!("move the window; slices: {slices}"));
        self.builder.sweeps.push([&[slice], &loads[..], &[work.into()], stores, &[advance]].concat().join(", "));

        let loops = self.transfers.loops();
        let rolled = |name, end, step| {
            format!("_Pragma(\"unroll 1\") for (int {name} = 0; {name} < {end}; {name} += {step}) {{")
        };
        if loops == Some(Along::Columns) {
            code.line(&rolled("j0", columns, step[1]));
            parts.after_columns.append(&self.next_step(Along::Columns));
        } else if let runs @ 2.. = self.transfers.runs() {
            code.unrolled("turn", columns / step[1], 1);
            emit!(code, "const int j0 = turn % {runs} * {} + turn / {runs} * {};", columns / runs, step[1]);
        } else {
            code.unrolled("j0", columns, step[1]);
        }
        code.append(&parts.before_columns);
        if loops == Some(Along::Rows) {
            code.line(&rolled("i0", rows, step[0]));
            parts.after_step.append(&self.next_step(Along::Rows));
        } else {
            code.unrolled("i0", rows, step[0]);
        }
        code.append(&parts.before_step);
        self.for_each_element(&parts.element, code);
        code.append(&parts.after_step);
        code.close(1);
        code.append(&parts.after_columns);
        code.close(1);
        for &id in &sweep.ordered {
            match &phases.program[id].op {
                ValueOp::Top(top) => phases.emit_top(id, top, self.builder, code),
                _ => phases.emit_scan(id, self.builder, code),
            }
        }
    }

    /// Asks the main loop to move a tensor.
    fn request(&mut self, request: &Request, parts: &mut SweepCode) -> Option<Transfer> {
        let transfer = self.transfers.transfer(request, self.builder);
        let is_shuffled = transfer.as_ref().is_some_and(|transfer| !transfer.is_direct);
        let is_store = request.direction == Direction::Store;
        let verb = [["load", "store"], ["shuffle in", "shuffle out"]][usize::from(is_shuffled)][usize::from(is_store)];
        parts.moves[usize::from(is_store)].push(format!("{verb} {}", self.builder.buffer_name(request.access.buffer)));
        transfer
    }

    /// Registers cannot be indexed, so a loop works on its first step's sums, and moves the next step's there.
    fn next_step(&self, along: Along) -> Code {
        let (layout, [rows, columns], mut code) = (&self.phases.layout, self.transfers.step(), Code::default());
        let (end, step, start, moved_rows, to, from) = match along {
            Along::Rows => (layout.rows.registers(), rows, "i0", rows, "i, j0 + dj", "next + i, j0 + dj"),
            Along::Columns => {
                (layout.columns.registers(), columns, "j0", layout.rows.registers(), "i, dj", "i, next + dj")
            }
        };
        emit!(code, "as_constant<{end}, {step}>({start} + {step}, [&](int next) {{");
        code.unrolled("n", self.phases.program.accumulators.len() as u32, 1);
        code.unrolled("i", moved_rows, 1);
        code.unrolled("dj", columns, 1);
        emit!(code, "product.at(n, {to}) = product.at(n, {from});");
        code.close(3);
        emit!(code, "}});");
        code
    }

    fn for_each_element(&self, body: &Code, code: &mut Code) {
        let [rows, columns] = self.transfers.step();
        code.unrolled("dj", columns, 1);
        code.unrolled("di", rows, 1);
        emit!(code, "[[maybe_unused]] const int i = i0 + di, j = j0 + dj;");
        code.append(body);
        code.close(2);
    }

    fn value(&mut self, id: ValueId, sweep: usize, parts: &mut SweepCode) -> String {
        let value = &self.phases.program[id];
        if self.phases.is_recalled(id, sweep) {
            return format!("kept{}[i][j]", id.0);
        }
        if let ValueOp::Accumulator(position) = value.op {
            let [rows, columns] = self.transfers.step();
            let start = match self.transfers.loops() {
                Some(Along::Rows) => "0, j0",
                Some(Along::Columns) => "i0, 0",
                None => "i0, j0",
            };
            emit!(parts.before_step, "{} sums{position}[{rows}][{columns}];", value.element);
            emit!(parts.before_step, "load_sums(product, {position}, {start}, sums{position});");
            return format!("sums{position}[di][dj]");
        }
        if let ValueOp::Lookup(lookup) = &value.op
            && let LookupKind::Sum(order) = &lookup.kind
        {
            let step = self.transfers.step();
            return self.phases.sum_runs((id, lookup, order.as_ref()), step, self.builder, &mut parts.before_step);
        }
        if let ValueOp::Load(access) = &value.op
            && self.phases.is_transferable(access)
        {
            let per_row = self.phases.spans[id.0].rows != Grain::Whole;
            let fragment = &format!("in{}_{sweep}", id.0);
            let request = Request { access, direction: Direction::Load, per_row, fragment, element: value.element };
            if let Some(transfer) = self.request(&request, parts) {
                let [rows, columns] = self.transfers.step();
                let (place, rows, row) =
                    if per_row { (&mut parts.before_step, rows, "di") } else { (&mut parts.before_columns, 1, "0") };
                emit!(place, "{} {fragment}[{rows}][{columns}];", value.element);
                place.append(&transfer.step);
                self.granted.push(transfer);
                return format!("{fragment}[{row}][dj]");
            }
        }
        self.phases.expression(id, self.builder)
    }

    fn store(&mut self, position: usize, store: &Store, parts: &mut SweepCode) {
        let (phases, access) = (self.phases, &store.access);
        let source = phases.stored(store);
        let element = phases.program[source].element;
        let write = |value: &str, builder: &mut KernelBuilder| {
            if element == access.element {
                return phases.store(store, value, builder);
            }
            let rounded = apply(ScalarOp::Cast, access.element, &[(element, value)], Precision::Exact, builder);
            phases.store(store, &rounded, builder)
        };
        if !phases.is_transferable(access) {
            return parts.element.line(&write(&phases.at(source), self.builder));
        }

        // Holding a step's stores back lets the compiler start all its loads first.
        let ([rows, columns], fragment) = (self.transfers.step(), &format!("out{position}"));
        emit!(parts.before_step, "{element} {fragment}[{rows}][{columns}];");
        emit!(parts.element, "{fragment}[di][dj] = {};", phases.at(source));
        let request = Request { access, direction: Direction::Store, per_row: true, fragment, element };
        match phases.is_transferred_store(access).then(|| self.request(&request, parts)).flatten() {
            Some(transfer) => {
                parts.after_step.append(&transfer.step);
                self.granted.push(transfer);
            }
            None => {
                let statement = write(&format!("{fragment}[di][dj]"), self.builder).into();
                self.for_each_element(&statement, &mut parts.after_step);
            }
        }
    }
}
