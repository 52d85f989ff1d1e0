//! Finds the programs in an outline that only store operands of one later program, which could compute them itself.

use super::finder::Finder;
use super::outline::Step;
use crate::graph::Over;
use crate::program::{Formula, Product, Program, Source};

/// A program with formulas, and the programs that would write those operands out.
#[derive(Clone)]
pub struct Computed {
    /// The copies of the left operands, those of the right, and last the program itself.
    pub(super) programs: Vec<Program>,
    left_copies: usize,
    /// If the left operand is normalised along its rows: the program that computes it, with their sums, in its main loop.
    normalising: Option<Box<Program>>,
}

impl Computed {
    fn reader(&self) -> &Program {
        &self.programs[self.programs.len() - 1]
    }

    /// The lines of its left operands, and of its right ones.
    pub fn lines(&self) -> [usize; 2] {
        [self.reader().domain.rows, self.reader().domain.columns]
    }

    pub fn formulas(&self, side: usize) -> impl Iterator<Item = &Formula> {
        self.computing(side == 0).formulas_of(side)
    }

    fn computing(&self, left: bool) -> &Program {
        self.normalising.as_deref().filter(|_| left).unwrap_or(self.reader())
    }

    /// The programs that store the operands of these sides, not yet reshaped.
    pub fn copies(&self, sides: [bool; 2]) -> impl Iterator<Item = &Program> {
        let (left, right) = self.programs[..self.programs.len() - 1].split_at(self.left_copies);
        [left, right].into_iter().zip(sides).filter(|&(_, is_wanted)| is_wanted).flat_map(|(copies, _)| copies)
    }

    /// The program that computes the operands of these sides, and reads the others.
    pub fn product(&self, sides: [bool; 2]) -> Program {
        let mut program = self.computing(sides[0]).clone();
        for product in program.accumulators.iter_mut().flat_map(|sum| &mut sum.products) {
            (0..2).filter(|&side| !sides[side]).for_each(|side| product.formulas[side] = None);
        }
        program.reshaped()
    }

    /// The programs that do the work in turn, with no formula.
    pub fn apart(&self) -> Vec<Program> {
        self.copies([true; 2]).cloned().map(Program::reshaped).chain([self.product([false; 2])]).collect()
    }

    pub(super) fn with_programs(&self, change: impl Fn(&Program) -> Program) -> Self {
        let normalising = self.normalising.as_deref().map(&change).map(Box::new);
        Self { programs: self.programs.iter().map(change).collect(), left_copies: self.left_copies, normalising }
    }
}

impl Finder<'_> {
    /// Joins each product with the copies of the operands that it could compute.
    pub fn join_computed(&mut self) {
        for last in 0..self.steps.len() {
            let Step::Program(reader) = &self.steps[last] else { continue };
            let mut reader = reader.clone();
            let [mut left, right] = [0, 1].map(|side| self.take_formulas(&mut reader, last, side));
            let normalising = left.is_empty().then(|| self.normalising(&reader, last)).flatten().map(Box::new);
            if normalising.is_some() {
                left = self.take_writers(&[reader.accumulators[0].products[0].left.buffer]);
            }
            if !left.is_empty() || !right.is_empty() {
                let (left_copies, programs) = (left.len(), [left, right, vec![reader]].concat());
                self.steps[last] = Step::Computed(Computed { programs, left_copies, normalising });
            }
        }
    }

    /// The program of step `last` with a formula for its one left operand, if that is a norm whose factor may follow the sum.
    fn normalising(&self, reader: &Program, last: usize) -> Option<Program> {
        let (left, count) = (&reader.products().next()?.left, reader.accumulators.len());
        let is_suited = |product: &Product| product.left == *left && may_compute(product, 0);
        if reader.groups.is_some() || reader.products().count() > count || !reader.products().all(is_suited) {
            return None;
        }
        let copy = self.lone_copy(left.buffer, count, last, &[reader])?;
        // Another launch would sum the rows in another order, and so give the same value other bits.
        let is_alone = self.steps[self.writers[&left.buffer]].programs()[0].stores.len() == 1;
        let is_by_rows = copy.stores[0].access == left.clone().with_source(Source::Depth, Source::Column)
            && (&copy.domain.batch, copy.domain.rows) == (&reader.domain.batch, reader.domain.rows);
        if !is_alone || !is_by_rows || !copy.accumulators.is_empty() {
            return None;
        }
        let [copy, mut program] = copy.without_row_factor(reader, self.may_reorder())?;
        let formula = Formula::new(&copy, left).filter(|formula| formula.row_sums().len() > 0)?;
        program.accumulators.iter_mut().for_each(|sum| sum.products[0].formulas[0] = Some(formula.clone()));
        Some(program)
    }

    /// Gives the operands of one side their formulas, and takes out the programs that store them.
    fn take_formulas(&mut self, reader: &mut Program, last: usize, side: usize) -> Vec<Program> {
        let (formulas, mut buffers) = (self.formulas(reader, last, side), Vec::new());
        for (product, formula) in reader.accumulators.iter_mut().flat_map(|sum| &mut sum.products).zip(formulas) {
            buffers.extend(formula.is_some().then_some(product.operand(side).buffer));
            product.formulas[side] = formula;
        }
        self.take_writers(&buffers)
    }

    /// For each operand on one side of the program of step `last`, its formula, if a main loop could take that.
    pub fn formulas(&self, reader: &Program, last: usize, side: usize) -> Vec<Option<Formula>> {
        let is_grouped = reader.groups.is_some();
        if is_grouped && reader.reductions().any(|(_, reduce)| reduce.over == Over::Rows) {
            return Vec::new();
        }
        let operands = || reader.products().map(|product| product.operand(side));
        let formulas = reader.products().map(|product| {
            let operand = product.operand(side);
            if !may_compute(product, side) {
                return None;
            }
            let reads = operands().filter(|other| other.buffer == operand.buffer).count();
            let copy = self.lone_copy(operand.buffer, reads, last, &[reader])?;
            // A group with no rows is never computed, so its bad positions would go unreported.
            Formula::new(&copy, operand).filter(|formula| !is_grouped || !formula.checks_positions())
        });
        formulas.collect()
    }
}

fn may_compute(product: &Product, side: usize) -> bool {
    let element = product.operand(side).element;
    element.is_narrow_float()
        && element.bytes() == 2
        && !product.operand(1 - side).is_sparse()
        && !product.is_scaled()
        && product.range.is_none()
        && (side == 1 || product.gathered.is_none())
}
