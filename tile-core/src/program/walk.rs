//! Walks over the parts of a program.

use smallvec::SmallVec;

use super::{
    Access, Buffer, Coordinate, Lookup, LookupKind, Product, Program, Reduce, Source, Store, Top, Value, ValueId,
    ValueOp,
};
use crate::graph::Over;

impl Product {
    /// Its operands, their scales, the positions of gathered rows, its range of K, and what its formulas load.
    pub fn inputs(&self) -> impl Iterator<Item = &Access> {
        let positions = self.gathered.iter().map(|rows| &rows.positions).chain(self.range.iter().flatten());
        let loads = self.formulas.iter().flatten().flat_map(|formula| formula.loads());
        [&self.left, &self.right].into_iter().chain(self.scales.iter().flatten()).chain(positions).chain(loads)
    }
}

impl Program {
    /// Every value, in order.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId)
    }

    /// The reductions, in order.
    pub fn reductions(&self) -> impl Iterator<Item = (ValueId, &Reduce)> {
        self.ids().filter_map(|id| if let ValueOp::Reduce(reduce) = &self[id].op { Some((id, reduce)) } else { None })
    }

    /// The top that a value is of, if it gives that one's values or its positions.
    pub fn top_of(&self, id: ValueId) -> Option<(ValueId, &Top)> {
        match self[id].op {
            ValueOp::Top(ref top) => Some((id, top)),
            ValueOp::TopPositions(top) => self.top_of(top),
            _ => None,
        }
    }

    /// What each scan and each top runs over.
    pub(crate) fn ordered_runs(&self) -> impl Iterator<Item = Over> {
        self.values.iter().filter_map(|value| value.op.ordered_run())
    }

    /// The accesses of the epilogue's loads and lookups.
    pub fn loads(&self) -> impl Iterator<Item = &Access> {
        self.values.iter().flat_map(|value| value.op.accesses()).flatten()
    }

    /// The products of every accumulator.
    pub fn products(&self) -> impl Iterator<Item = &Product> {
        self.accumulators.iter().flat_map(|sum| &sum.products)
    }

    /// Whether each batch entry of some product has a range of K to itself.
    pub(crate) fn has_depth_ranges(&self) -> bool {
        self.products().any(|product| product.range.is_some())
    }

    /// The accesses of the products' operands.
    pub fn operands(&self) -> impl Iterator<Item = &Access> {
        self.products().flat_map(|product| [&product.left, &product.right])
    }

    /// What a main loop reads: operands, their scales and positions, and the ends of groups.
    pub fn main_loop_inputs(&self) -> impl Iterator<Item = &Access> {
        self.products().flat_map(Product::inputs).chain(self.groups.iter().map(|groups| &groups.ends))
    }

    /// Every access: the main loop's, then loads, then stores.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.main_loop_inputs().chain(self.loads()).chain(self.stores.iter().map(|store| &store.access))
    }

    /// Whether a load or the main loop reads `buffer`.
    pub fn reads(&self, buffer: Buffer) -> bool {
        self.main_loop_inputs().chain(self.loads()).any(|access| access.buffer == buffer)
    }

    /// For each value, whether it is one of `roots` or goes into one.
    pub fn needed_by(&self, roots: impl IntoIterator<Item = ValueId>) -> Vec<bool> {
        self.needed_through(roots, |id| self[id].op.operands())
    }

    /// The same, if each value is computed from the earlier ones that `operands` names.
    pub(crate) fn needed_through(
        &self,
        roots: impl IntoIterator<Item = ValueId>,
        operands: impl Fn(ValueId) -> SmallVec<[ValueId; 4]>,
    ) -> Vec<bool> {
        let mut needed = vec![false; self.values.len()];
        roots.into_iter().for_each(|root| needed[root.0] = true);
        for id in self.ids().rev() {
            if needed[id.0] {
                operands(id).into_iter().for_each(|operand| needed[operand.0] = true);
            }
        }
        needed
    }

    /// For each value, whether it is a source or is computed from one.
    pub fn computed_from(&self, is_source: impl Fn(ValueId) -> bool) -> Vec<bool> {
        let mut computed: Vec<bool> = Vec::with_capacity(self.values.len());
        for id in self.ids() {
            computed.push(is_source(id) || self[id].op.operands().iter().any(|operand| computed[operand.0]));
        }
        computed
    }

    /// Its values, then those of its formulas.
    fn all_values(&self) -> impl Iterator<Item = &Value> {
        self.values.iter().chain(self.formulas().flat_map(|formula| &formula.values))
    }

    fn all_values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let products = self.accumulators.iter_mut().flat_map(|sum| &mut sum.products);
        let formulas = products.flat_map(|product| product.formulas.iter_mut().flatten());
        self.values.iter_mut().chain(formulas.flat_map(|formula| &mut formula.0.values))
    }

    /// The coordinates that are values in their own right.
    pub(crate) fn coordinate_values(&self) -> impl Iterator<Item = &Coordinate> {
        self.all_values().filter_map(|value| if let ValueOp::Coordinate(at) = &value.op { Some(at) } else { None })
    }

    /// The extents that are values, or that positions are checked against.
    pub(crate) fn extents(&self) -> impl Iterator<Item = usize> {
        self.all_values().filter_map(|value| match value.op {
            ValueOp::Extent(extent) | ValueOp::CheckedIndex { extent, .. } => Some(extent),
            _ => None,
        })
    }

    pub(super) fn extents_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        self.all_values_mut().filter_map(|value| match &mut value.op {
            ValueOp::Extent(extent) | ValueOp::CheckedIndex { extent, .. } => Some(extent),
            _ => None,
        })
    }

    pub(crate) fn for_each_access(&mut self, mut change: impl FnMut(&mut Access)) {
        for product in self.accumulators.iter_mut().flat_map(|sum| &mut sum.products) {
            change(&mut product.left);
            change(&mut product.right);
            product.scales.iter_mut().flatten().chain(product.range.iter_mut().flatten()).for_each(&mut change);
            product.gathered.iter_mut().for_each(|rows| change(&mut rows.positions));
        }
        self.groups.iter_mut().for_each(|groups| change(&mut groups.ends));
        self.all_values_mut().flat_map(|value| value.op.accesses_mut()).flatten().for_each(&mut change);
        self.stores.iter_mut().for_each(|store| change(&mut store.access));
    }

    pub(crate) fn for_each_coordinate(&mut self, mut change: impl FnMut(&mut Coordinate)) {
        self.for_each_access(|access| access.terms.iter_mut().for_each(|term| change(&mut term.coordinate)));
        for value in self.all_values_mut() {
            if let ValueOp::Coordinate(coordinate) = &mut value.op {
                change(coordinate);
            }
        }
    }
}

impl Store {
    /// The value that is stored, and those that its address depends on.
    pub fn values(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.access.values().chain([self.value])
    }
}

impl ValueOp {
    /// The values that this one is computed from.
    pub fn operands(&self) -> SmallVec<[ValueId; 4]> {
        match self {
            Self::Constant(_) | Self::Extent(_) | Self::Number(_) | Self::Accumulator(_) => SmallVec::new(),
            Self::Coordinate(coordinate) => coordinate.value().into_iter().collect(),
            Self::Load(access) => access.values().collect(),
            Self::Map(_, _, operands) => SmallVec::from_slice(operands),
            Self::Reduce(Reduce { input, position: other, .. }) | Self::Top(Top { input, labels: other, .. }) => {
                [*input].into_iter().chain(*other).collect()
            }
            Self::CheckedIndex { index: value, .. }
            | Self::SwapColumns(value, _)
            | Self::Scan(value, _)
            | Self::TopPositions(value)
            | Self::Sorted(value) => SmallVec::from_slice(&[*value]),
            Self::Cutoff(operands) => SmallVec::from_slice(operands),
            Self::Lookup(lookup) => {
                let limit = if let LookupKind::CountBelow(limit) = lookup.kind { Some(limit) } else { None };
                lookup.bounds.into_iter().chain(limit).collect()
            }
        }
    }

    /// The run along a row that it needs all at once, and in order.
    pub(crate) fn ordered_run(&self) -> Option<Over> {
        match *self {
            Self::Scan(_, over) | Self::Top(Top { over, .. }) => Some(over),
            Self::Cutoff(_) | Self::Sorted(_) => Some(Over::Columns),
            _ => None,
        }
    }

    /// The memory that it reads.
    pub(crate) fn accesses(&self) -> [Option<&Access>; 2] {
        match self {
            Self::Load(access) => [Some(access), None],
            Self::Lookup(lookup) if let LookupKind::Sum(order) = &lookup.kind => {
                [Some(&lookup.elements), order.as_ref()]
            }
            Self::Lookup(lookup) => [Some(&lookup.elements), None],
            _ => [None, None],
        }
    }

    fn accesses_mut(&mut self) -> [Option<&mut Access>; 2] {
        match self {
            Self::Load(access) => [Some(access), None],
            Self::Lookup(lookup) => {
                let Lookup { elements, kind, .. } = &mut **lookup;
                [Some(elements), if let LookupKind::Sum(order) = kind { order.as_mut() } else { None }]
            }
            _ => [None, None],
        }
    }

    pub(super) fn rename(&mut self, renamed: impl Fn(ValueId) -> ValueId) {
        match self {
            Self::Constant(_) | Self::Extent(_) | Self::Number(_) | Self::Accumulator(_) => {}
            Self::Coordinate(coordinate) => coordinate.rename(renamed),
            Self::Load(access) => access.rename(renamed),
            Self::Map(_, _, operands) => operands.iter_mut().for_each(|operand| *operand = renamed(*operand)),
            Self::Reduce(Reduce { input, position: other, .. }) | Self::Top(Top { input, labels: other, .. }) => {
                (*input, *other) = (renamed(*input), other.map(renamed))
            }
            Self::CheckedIndex { index: value, .. }
            | Self::SwapColumns(value, _)
            | Self::Scan(value, _)
            | Self::TopPositions(value)
            | Self::Sorted(value) => *value = renamed(*value),
            Self::Cutoff(operands) => *operands = operands.map(renamed),
            Self::Lookup(lookup) => {
                lookup.bounds = lookup.bounds.map(&renamed);
                if let LookupKind::CountBelow(limit) = &mut lookup.kind {
                    *limit = renamed(*limit);
                }
            }
        }
    }
}

impl Access {
    pub(super) fn rename(&mut self, renamed: impl Fn(ValueId) -> ValueId) {
        self.terms.iter_mut().for_each(|term| term.coordinate.rename(&renamed));
    }
}

impl Coordinate {
    fn rename(&mut self, renamed: impl Fn(ValueId) -> ValueId) {
        if let Source::Value(value) = &mut self.source {
            *value = renamed(*value);
        }
    }
}
