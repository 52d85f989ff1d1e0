//! Finds the programs in an outline that only store operands of one later program, which could compute them itself.

use super::finder::Finder;
use super::outline::Step;
use crate::graph::Over;
use crate::program::{Buffer, Formula, Program};

/// A program with formulas, and the programs that would write those operands out.
#[derive(Clone)]
pub struct Computed {
    /// The copies of the left operands, those of the right, and last the program itself.
    pub(super) programs: Vec<Program>,
    left_copies: usize,
}

impl Computed {
    /// The program, with every formula that it could use.
    pub fn product(&self) -> &Program {
        &self.programs[self.programs.len() - 1]
    }

    /// The programs that store the operands of one side, which has formulas only if there are any.
    pub fn copies(&self, side: usize) -> &[Program] {
        let (left, right) = self.programs[..self.programs.len() - 1].split_at(self.left_copies);
        [left, right][side]
    }

    /// The programs to run in turn, if the product is to `compute` these sides. The last is the product.
    pub fn programs(&self, compute: [bool; 2]) -> Vec<Program> {
        let copies = (0..2).filter(|&side| !compute[side]).flat_map(|side| self.copies(side)).cloned();
        copies.chain([self.product().computing(compute)]).map(Program::reshaped).collect()
    }

    pub(super) fn with_programs(&self, change: impl Fn(&Program) -> Program) -> Self {
        Self { programs: self.programs.iter().map(change).collect(), left_copies: self.left_copies }
    }
}

impl Finder<'_> {
    /// Joins each product with the copies of the operands that it could compute.
    pub fn join_computed(&mut self) {
        for last in 0..self.steps.len() {
            let Step::Program(reader) = &self.steps[last] else { continue };
            let mut reader = reader.clone();
            let [left, right] = [0, 1].map(|side| self.take_formulas(&mut reader, last, side).unwrap_or_default());
            if !left.is_empty() || !right.is_empty() {
                let (left_copies, programs) = (left.len(), [left, right, vec![reader]].concat());
                self.steps[last] = Step::Computed(Computed { programs, left_copies });
            }
        }
    }

    /// Gives every operand of one side its formula, if all have one, and takes out the programs that store them.
    fn take_formulas(&mut self, reader: &mut Program, last: usize, side: usize) -> Option<Vec<Program>> {
        let formulas = self.formulas(reader, last, side)?;
        let buffers: Vec<Buffer> = reader.products().map(|product| product.operand(side).buffer).collect();
        let products = reader.accumulators.iter_mut().flat_map(|sum| &mut sum.products);
        products.zip(formulas).for_each(|(product, formula)| product.formulas[side] = Some(formula));
        Some(self.take_writers(&buffers))
    }

    /// The formula of each operand on one side of the program of step `last`, if a main loop could take them.
    pub fn formulas(&self, reader: &Program, last: usize, side: usize) -> Option<Vec<Formula>> {
        let is_grouped = reader.groups.is_some();
        if reader.accumulators.iter().any(|sum| sum.products.len() > 1)
            || is_grouped && reader.reductions().any(|(_, reduce)| reduce.over == Over::Rows)
        {
            return None;
        }
        let operands = || reader.products().map(|product| product.operand(side));
        let formulas = reader.products().map(|product| {
            let operand = product.operand(side);
            let is_suited = operand.element.is_narrow_float()
                && operand.element.bytes() == 2
                && !product.operand(1 - side).is_sparse()
                && !product.is_scaled()
                && (side == 1 || product.gathered.is_none());
            let reads = operands().filter(|other| other.buffer == operand.buffer).count();
            let copy = self.lone_copy(operand.buffer, reads, last, &[reader]).filter(|_| is_suited)?;
            // A group with no rows is never computed, so its bad positions would go unreported.
            Formula::new(&copy, operand).filter(|formula| !is_grouped || !formula.checks_positions())
        });
        formulas.collect()
    }
}
