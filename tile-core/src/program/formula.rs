//! Operands that a main loop computes, from element-wise code over tensors, in place of reading them.

use super::{Access, Domain, Grain, Link, Product, Program, Source, Step, ValueId, ValueOp, Workspace};
use crate::PlanError;

const APART: &str = "a product that computes an operand cannot share its main loop with these others";

/// The code for one element of an operand, and for any terms that are summed along its row. It has the operand's own sources, and a domain that means nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula(pub(super) Box<Program>);

impl Formula {
    /// The formula of an operand that an outline's program `copy` stores, and does nothing else.
    pub(super) fn new(copy: &Program, operand: &Access) -> Option<Self> {
        let mut program = copy.as_read_by(operand).filter(|program| !program.loads().any(Access::is_sparse))?;
        program.domain = Domain { batch: Vec::new(), rows: 0, columns: 0 };
        program.stores[0].access = Access { element: operand.element, ..Link::Output(0).into() };
        // A swap within a word or a group does not change which one is loaded.
        program.for_each_coordinate(|coordinate| {
            while let [Step::Swap(width), Step::Divide(run), ..] = coordinate.steps[..]
                && run.is_multiple_of(2 * width)
            {
                coordinate.steps.remove(0);
            }
        });
        Some(Self(Box::new(program.pruned())))
    }

    /// The operand's element.
    pub fn result(&self) -> ValueId {
        self.0.stores[0].value
    }

    /// The terms of each sum along K, which the epilogue has as a [`Link::State`].
    pub fn row_sums(&self) -> impl ExactSizeIterator<Item = ValueId> {
        self.0.stores[1..].iter().map(|store| store.value)
    }

    /// The same code over a domain whose rows are the operand's lines, and whose columns are K.
    pub fn over_depth(&self) -> Program {
        let mut program = (*self.0).clone();
        program.for_each_coordinate(|coordinate| match coordinate.source {
            Source::Column => coordinate.source = Source::Row,
            Source::Depth => coordinate.source = Source::Column,
            _ => {}
        });
        program
    }

    /// The bytes that it loads for each element, if each is loaded once.
    pub(crate) fn loaded_bytes(&self) -> f64 {
        let share = |grain| if let Grain::Run(run) = grain { 1.0 / run as f64 } else { 0.0 };
        let bytes = |load: &Access| {
            let [lines, depth] = load.operand_grains().map(share);
            load.element.bytes() as f64 * lines * depth
        };
        self.0.loads().map(bytes).sum()
    }

    /// Whether the operand is larger than what it is computed from, as decoded weights are.
    pub(crate) fn expands(&self) -> bool {
        self.loaded_bytes() < self.0[self.result()].element.bytes() as f64
    }

    pub(super) fn checks_positions(&self) -> bool {
        self.0.values.iter().any(|value| matches!(value.op, ValueOp::CheckedIndex { .. }))
    }
}

impl std::ops::Deref for Formula {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0
    }
}

impl Access {
    /// The runs of a formula's lines, and of K, over which one of its loads does not change.
    pub(crate) fn operand_grains(&self) -> [Grain; 2] {
        [self.grain(Source::Row).join(self.grain(Source::Column)), self.grain(Source::Depth)]
    }

    /// Whether neighbours along K are neighbours in memory.
    pub(crate) fn is_along_depth(&self) -> bool {
        self.terms.iter().any(|term| term.coordinate.source == Source::Depth && term.stride == 1)
    }
}

impl Product {
    /// The left operand (0) or the right (1).
    pub fn operand(&self, side: usize) -> &Access {
        [&self.left, &self.right][side]
    }
}

impl Program {
    /// The formulas of its products.
    pub(crate) fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.products().flat_map(|product| product.formulas.iter().flatten())
    }

    /// Those of one side.
    pub(crate) fn formulas_of(&self, side: usize) -> impl Iterator<Item = &Formula> {
        self.products().filter_map(move |product| product.formulas[side].as_ref())
    }

    /// The sums along the left operand's rows that its main loop must take. Nothing can be cut from a program with any.
    pub(crate) fn row_sums(&self) -> usize {
        self.formulas_of(0).next().map_or(0, |formula| formula.row_sums().len())
    }

    /// The first side whose operands are computed.
    pub(crate) fn computed_side(&self) -> Option<usize> {
        (0..2).find(|&side| self.formulas_of(side).next().is_some())
    }

    /// Programs that do the work of this one in turn, with one product each at most.
    pub(crate) fn by_products(&self, workspace: &mut Workspace) -> Result<Vec<Self>, PlanError> {
        let (mut programs, mut rest) = (Vec::new(), vec![self.with_short_sums(0)]);
        while let Some(program) = rest.pop() {
            match program.ids().find(|&id| program[id].op == ValueOp::Accumulator(1)) {
                Some(sum) => rest.extend(program.cut(&[sum], workspace, APART)?.into_iter().rev()),
                None => programs.push(program),
            }
        }
        Ok(programs)
    }

    /// An outline's program that only stores a temporary, with the sources by which `reader` addresses that.
    pub(super) fn as_read_by(&self, reader: &Access) -> Option<Self> {
        // Both address the temporary by the positions of its axes.
        let renamed = |source: Source| {
            let stored = self.stores[0].access.terms.iter().find(|term| term.coordinate == source.into())?;
            Some(reader.terms.iter().find(|term| term.stride == stored.stride)?.coordinate.source)
        };
        let (mut program, mut is_understood) = (self.clone(), self.is_elementwise() && reader.is_strided());
        program.for_each_coordinate(|coordinate| {
            if coordinate.value().is_none() {
                let source = renamed(coordinate.source);
                is_understood &= source.is_some();
                coordinate.source = source.unwrap_or(coordinate.source);
            }
        });
        is_understood.then_some(program)
    }
}
