//! The outline of a body: its members, and each phase in its place.

use super::phases::AFTER_WALK;
use super::sweep::Sweeper;
use super::{Coverage, Phases, Transfer, Transfers};
use crate::emit::{Code, KernelBuilder, emit};
use crate::program::Span;

/// Adds `epilogue::Body` to the kernel's definitions.
pub fn emit(phases: &Phases, transfers: &mut dyn Transfers, builder: &mut KernelBuilder) {
    emit_body("epilogue", phases, transfers, builder);
}

/// Adds the namespace `name` to the kernel's definitions, with `Body` and all that it needs.
pub fn emit_body(name: &str, phases: &Phases, transfers: &mut dyn Transfers, builder: &mut KernelBuilder) {
    builder.include("body.h");
    builder.pass_size("rows", |call| call.domain().rows);
    builder.pass_size("columns", |call| call.domain().columns);
    emit!(builder.definitions, "namespace {name} {{");
    for (name, digits) in [("Rows", &phases.layout.rows), ("Columns", &phases.layout.columns)] {
        let offset = digits.register_offset("n");
        emit!(builder.definitions, "// How far each of a thread's {} is from its first.", name.to_lowercase());
        emit!(
            builder.definitions,
            "struct {name} {{\nTILE_DEVICE static constexpr int offset(int n) {{ return {offset}; }}\n}};\n"
        );
    }

    let mut sweeper = Sweeper { phases, transfers, builder, granted: Vec::new() };
    let sweeps = emit_sweeps(&mut sweeper);
    let Sweeper { builder, mut granted, transfers, .. } = sweeper;
    granted.push(transfers.own_code());
    let mut body = Body { phases, granted, builder, members: Code::default(), item: Code::default() };
    let code = body.outline(&sweeps);
    builder.definitions.append(&code);
    emit!(builder.definitions, "}}\n");
}

struct Body<'a, 'b> {
    phases: &'a Phases<'a>,
    granted: Vec<Transfer>,
    builder: &'a mut KernelBuilder<'b>,
    /// The declarations of what lasts from one call to the next.
    members: Code,
    /// Those of the arrays that last for a work item. Until their loops are unrolled, arrays keep the whole object that
    /// they are in out of registers, and the compiler then knows less about the block.
    item: Code,
}

impl Body<'_, '_> {
    /// What all the transfers have for one place.
    fn of_transfers(&self, place: fn(&Transfer) -> &Code) -> Code {
        let mut code = Code::default();
        self.granted.iter().for_each(|transfer| code.append(place(transfer)));
        code
    }

    fn outline(&mut self, sweeps: &Code) -> Code {
        let (layout, mut code) = (&self.phases.layout, Code::default());
        emit!(self.members, "const Arguments& args;\nBlock& block;");
        emit!(self.members, "const int thread_row = {};", layout.rows.thread_position());
        emit!(self.members, "const int thread_column = {};", layout.columns.thread_position());
        self.phases.define_reductions(self.builder, &mut self.members);
        self.phases.declare_descent(&mut self.members);
        self.members.append(&self.of_transfers(|transfer| &transfer.members));
        let mut drain = self.of_transfers(|transfer| &transfer.teardown);
        self.phases.emit_descent(self.builder, &mut drain);
        let methods = [
            ("Body(const Arguments& args, Block& block) : args(args), block(block)", self.of_transfers(|t| &t.setup)),
            ("void begin([[maybe_unused]] Item& item)", self.begin()),
            ("void tile([[maybe_unused]] Item& item, [[maybe_unused]] auto& source)", self.tile(sweeps)),
            ("void finish([[maybe_unused]] Item& item)", self.finish()),
            ("void drain()", drain),
        ];

        emit!(code, "struct ItemValues {{");
        code.append(&self.item);
        emit!(code, "}};\n\ntemplate <class Block>\nstruct Body {{\nusing Item = ItemValues;");
        emit!(code, "static constexpr bool WALKS = {};", self.phases.coverage == Coverage::Walk);
        code.append(&self.members);
        for (signature, statements) in methods {
            emit!(code, "\nTILE_DEVICE {signature} {{");
            code.append(&statements);
            code.close(1);
        }
        emit!(code, "}};");
        code
    }

    fn begin(&mut self) -> Code {
        let (phases, mut code) = (self.phases, Code::default());
        emit!(self.members, "// Of the work item.\ni64 row, first_column;\nint rows_left;");
        emit!(code, "row = block.row() + thread_row, first_column = block.column();");
        emit!(code, "rows_left = distance(row, {});", phases.row_end());
        for id in phases.program.ids().filter(|&id| phases.is_of_item(id)) {
            let place = if phases.spans[id.0] == Span::UNIFORM { &mut self.members } else { &mut self.item };
            place.line(&phases.declaration(id));
        }
        phases.emit_coarse(|_, is_of_item| is_of_item, self.builder, &mut code);
        phases.declare_states(AFTER_WALK, &mut self.item);
        code
    }

    fn tile(&self, sweeps: &Code) -> Code {
        let mut code = Code::default();
        emit!(code, "[[maybe_unused]] const i64 column = block.column() + thread_column;");
        emit!(code, "[[maybe_unused]] const int columns_left = distance(column, {});", self.phases.column_end);
        code.append(&self.of_transfers(|transfer| &transfer.before_product));
        let meanwhile = self.of_transfers(|transfer| &transfer.during_product);
        if !meanwhile.is_empty() {
            emit!(code, "auto product = source.multiply([&](u32 stage) {{");
            code.append(&meanwhile);
            emit!(code, "}});");
        } else if !self.phases.program.accumulators.is_empty() {
            emit!(code, "auto product = source.multiply();");
        }
        code.append(&self.of_transfers(|transfer| &transfer.after_product));
        code.append(sweeps);
        code
    }

    fn finish(&mut self) -> Code {
        let (phases, mut code) = (self.phases, Code::default());
        if phases.levels.contains(&AFTER_WALK) {
            // Otherwise the compiler works these addresses out first, and holds them throughout.
            emit!(code, "row = block.row() + opaque(thread_row);\nrows_left = distance(row, {});", phases.row_end());
            phases.emit_merges(AFTER_WALK, self.builder, &mut code);
            phases.emit_coarse(|level, _| level == AFTER_WALK, self.builder, &mut code);
        }
        code
    }
}

fn emit_sweeps(sweeper: &mut Sweeper) -> Code {
    let (phases, mut code) = (sweeper.phases, Code::default());
    phases.emit_coarse(|level, is_of_item| level == 0 && !is_of_item, sweeper.builder, &mut code);
    for number in 0..phases.sweep_count() {
        emit!(code, "\n// Sweep {} of {}.", number + 1, phases.sweep_count());
        phases.declare_states(number + 1, &mut code);
        sweeper.emit(number, &mut code);
        phases.emit_merges(number + 1, sweeper.builder, &mut code);
        phases.emit_coarse(|level, _| level == number + 1, sweeper.builder, &mut code);
    }
    code
}
