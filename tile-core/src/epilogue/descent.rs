//! Reductions over rows in a block that goes down the rows: each thread has a state for each of its columns throughout.

use super::Phases;
use super::phases::AFTER_DESCENT;
use super::reduce::Scope;
use crate::emit::{Code, KernelBuilder, emit};
use crate::program::ValueId;

impl Phases<'_> {
    fn descending(&self) -> impl Iterator<Item = ValueId> {
        self.program.ids().filter(|id| self.levels[id.0] == AFTER_DESCENT)
    }

    /// The registers of each thread that hold those states.
    pub(super) fn descent_registers(&self) -> u32 {
        self.descending().map(|id| self.running_bytes(self.reduce(id)) / 4).sum::<u32>()
            * self.layout.columns.registers()
    }

    pub(super) fn declare_descent(&self, members: &mut Code) {
        self.descending()
            .for_each(|id| emit!(members, "State{0} state{0}[{1}];", id.0, self.layout.columns.registers()));
    }

    /// Stores the block's part of each, after its last item.
    pub(super) fn emit_descent(&self, builder: &mut KernelBuilder, code: &mut Code) {
        for id in self.descending().filter(|&id| self.scope(self.reduce(id)) != Scope::Warp) {
            emit!(code, "{{\nconstexpr int j0 = 0;");
            self.emit_scatter(id, code);
            code.close(1);
        }
        self.emit_merges(AFTER_DESCENT, builder, code);
    }

    /// The same where no other thread has a thread's columns.
    pub(super) fn emit_own_partials(&self, id: ValueId, builder: &mut KernelBuilder, code: &mut Code) {
        code.unrolled("j", self.layout.columns.registers(), 1);
        emit!(code, "const i64 column = block.column() + thread_column;");
        for store in self.program.stores.iter().filter(|store| store.value == id) {
            let pointer = self.pointer(&store.access, builder);
            emit!(code, "if (column + Columns::offset(j) < args.columns) *({pointer}) = state{}[j].finish();", id.0);
        }
        code.close(1);
    }
}
