//! Computes a block of an operand from its formula, so that the whole operand never reaches memory.

use std::collections::BTreeSet;
use std::ops::Range;

use tile_core::program::{Formula, Program};

use super::address::Strip;
use super::blocking::{Block, Blocking};
use super::matrix::Matrix;
use super::script::Script;
use super::worker::Worker;

/// A formula as a program whose rows are the operand's lines, and whose columns are K.
pub struct Operand {
    program: Program,
    script: Script,
    blocking: Blocking,
}

impl Operand {
    /// For blocks of at most so much of K.
    pub fn new(formula: &Formula, depth: usize) -> Self {
        let mut program = formula.over_depth();
        (program.domain.rows, program.domain.columns) = (2, depth);
        Self { script: Script::new(&program), blocking: Blocking::of_lines(&program), program }
    }

    /// Writes these lines and depths of the operand that `reader` multiplies to `panel`.
    ///
    /// # Safety
    /// The formula's loads are valid there, and `panel` has room for them.
    pub unsafe fn compute(
        &self,
        reader: &Strip,
        [rows, columns]: [Range<usize>; 2],
        panel: Matrix,
        faults: &mut BTreeSet<usize>,
    ) {
        let mut worker = Worker::new(&self.program, &self.script, &self.blocking, reader.memory);
        let block = Block { rows, columns, overlap: [0, 0], ..reader.points.clone() };
        // SAFETY: the caller's.
        unsafe { worker.compute_into(&block, &reader.batch, panel) };
        faults.append(&mut worker.faults);
    }
}
