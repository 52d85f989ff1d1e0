//! Everything that planning depends on besides the graph.

use crate::PlanError;
use crate::graph::{Axis, Graph, Parameter, Role};
use crate::target::{Limits, Target};

/// Far more than any device has, and little enough that no sum or product of them overflows.
const MAX_PROCESSORS: u32 = 1 << 14;
const MAX_SHARED_BYTES: u32 = 1 << 24;

/// The device and the tensors of one call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    /// The device's family.
    pub target: Target,
    /// The device's limits.
    pub limits: Limits,
    /// The layout of each tensor parameter, in order.
    pub tensors: Vec<TensorLayout>,
}

/// Where a tensor's elements are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorLayout {
    /// The extent of each axis.
    pub shape: Vec<usize>,
    /// The stride of each axis, in elements.
    pub strides: Vec<usize>,
    /// A power of two that divides the first element's address, in bytes.
    pub alignment: usize,
}

impl TensorLayout {
    /// Planning tells no larger alignments apart.
    pub const MAX_ALIGNMENT: usize = 16;

    /// The most elements that a tensor spans, so that its size in bytes fits an `isize` whatever its type.
    const MAX_ELEMENTS: usize = isize::MAX as usize / 8;

    /// A row-major, aligned tensor, or `None` if its size overflows.
    pub fn dense(shape: &[usize]) -> Option<Self> {
        if !Self::is_addressable(shape.iter().copied()) {
            return None;
        }
        let mut strides = vec![1; shape.len()];
        (1..shape.len()).rev().for_each(|axis| strides[axis - 1] = strides[axis] * shape[axis].max(1));
        Some(Self { shape: shape.to_vec(), strides, alignment: Self::MAX_ALIGNMENT })
    }

    /// Whether a dense tensor can have these extents.
    pub(crate) fn is_addressable(shape: impl IntoIterator<Item = usize>) -> bool {
        let count = shape.into_iter().try_fold(1_usize, |count, extent| count.checked_mul(extent.max(1)));
        count.is_some_and(|count| count <= Self::MAX_ELEMENTS)
    }

    /// The elements from the first to the last of a tensor that has any, or `None` if they are too many to address.
    pub fn span(shape: &[usize], strides: &[usize]) -> Option<usize> {
        let further = |span: usize, (extent, &stride): (&usize, _)| {
            extent.saturating_sub(1).checked_mul(stride)?.checked_add(span)
        };
        shape.iter().zip(strides).try_fold(1, further).filter(|&span| span <= Self::MAX_ELEMENTS)
    }

    /// Whether an element might appear twice: some axis does not step past all that the finer axes reach.
    pub fn overlaps(shape: &[usize], strides: &[usize]) -> bool {
        let mut axes: Vec<_> = strides.iter().zip(shape).filter(|&(_, &extent)| extent > 1).collect();
        axes.sort_unstable();
        let reach = |reached: usize, (&stride, &extent): (&usize, &usize)| {
            (stride >= reached).then(|| reached.saturating_add(stride.saturating_mul(extent - 1)))
        };
        !shape.contains(&0) && axes.into_iter().try_fold(1, reach).is_none()
    }
}

impl Graph {
    /// The parameters that are tensors, in order.
    pub fn tensors(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.role != Role::Number)
    }

    /// The extent of each named axis, once `tensors` are seen to agree. `others` has the axes that none of them has.
    pub fn extents<'a>(
        &self,
        tensors: impl Iterator<Item = (&'a Parameter, &'a TensorLayout)>,
        others: &[(&str, usize)],
    ) -> Result<Vec<usize>, PlanError> {
        let mut axes = Vec::new();
        for (parameter, layout) in tensors {
            let expected = parameter.shape.len();
            if let Some(found) = [layout.shape.len(), layout.strides.len()].into_iter().find(|&n| n != expected) {
                return Err(PlanError::WrongRank { parameter: parameter.name.clone(), expected, found });
            }
            axes.extend(parameter.shape.iter().zip(&layout.shape).map(|(axis, &extent)| (parameter, axis, extent)));
        }

        let mut first_seen = vec![None; self.axis_names.len()];
        for &(parameter, axis, extent) in &axes {
            let Axis::Named(position) = *axis else { continue };
            let &mut (first, first_extent) = first_seen[position].get_or_insert((parameter, extent));
            if first_extent != extent {
                return Err(PlanError::ExtentMismatch {
                    axis: self.axis_names[position].clone(),
                    first: first.name.clone(),
                    first_extent,
                    second: parameter.name.clone(),
                    second_extent: extent,
                });
            }
        }
        // An axis that tensors have only in groups, such as the keys of a table of pages, is whole groups.
        for &(parameter, mut axis, mut extent) in &axes {
            while let Axis::Groups(inner, width) = axis {
                (axis, extent) = (inner, extent.saturating_mul(*width));
            }
            if let Axis::Named(position) = *axis {
                first_seen[position].get_or_insert((parameter, extent));
            }
        }
        let extent = |(seen, name): (Option<(_, usize)>, &String)| {
            seen.map(|(_, extent)| extent).or_else(|| Some(others.iter().find(|(axis, _)| axis == name)?.1))
        };
        let named = self.named_extents(first_seen.into_iter().zip(&self.axis_names).map(extent).collect())?;

        match axes.into_iter().find(|(_, axis, found)| axis.extent(&named) != *found) {
            Some((parameter, axis, found)) => Err(PlanError::WrongExtent {
                parameter: parameter.name.clone(),
                axis: axis.spelled(&self.axis_names),
                expected: axis.extent(&named),
                found,
            }),
            None => Ok(named),
        }
    }

    fn named_extents(&self, found: Vec<Option<usize>>) -> Result<Vec<usize>, PlanError> {
        let named = found.into_iter().zip(&self.axis_names);
        named.map(|(extent, axis)| extent.ok_or_else(|| PlanError::MissingExtent { axis: axis.clone() })).collect()
    }
}

impl Problem {
    /// A call of `graph` on dense, aligned tensors, with extents given by axis name.
    pub fn dense(graph: &Graph, target: Target, extents: &[(&str, usize)]) -> Result<Self, PlanError> {
        graph.check()?;
        let mut found = vec![None; graph.axis_names.len()];
        for &(axis, extent) in extents {
            let unknown = || PlanError::UnknownAxis { axis: axis.into(), known: graph.axis_names.clone() };
            found[graph.axis_names.iter().position(|name| name == axis).ok_or_else(unknown)?] = Some(extent);
        }
        let named = graph.named_extents(found)?;
        let layout = |parameter: &Parameter| {
            let shape: Vec<usize> = parameter.shape.iter().map(|axis| axis.extent(&named)).collect();
            let is_sparse = parameter.role == Role::Sparse;
            let layout =
                if is_sparse { TensorLayout::sparse(&shape, parameter.element) } else { TensorLayout::dense(&shape) };
            layout.ok_or_else(|| PlanError::TooLarge { name: parameter.name.clone(), shape })
        };
        Ok(Self { target, limits: target.limits(), tensors: graph.tensors().map(layout).collect::<Result<_, _>>()? })
    }

    /// Checks that the limits could be a card's, and each layout that of its parameter, whose shape it has.
    pub(crate) fn check(&self, graph: &Graph) -> Result<(), PlanError> {
        let Limits { processors, shared_bytes, resident_clusters, .. } = self.limits;
        if !(1..=MAX_PROCESSORS).contains(&processors)
            || shared_bytes > MAX_SHARED_BYTES
            || (2..).zip(&resident_clusters[1..]).any(|(blocks, &clusters)| clusters > processors / blocks)
        {
            return Err(PlanError::ImpossibleLimits(self.limits));
        }
        for (parameter, layout @ TensorLayout { shape, strides, alignment }) in graph.tensors().zip(&self.tensors) {
            let name = || parameter.name.clone();
            let refuse = |reason| Err(PlanError::ImpossibleLayout { parameter: name(), reason });
            let is_far = |&stride: &usize| stride > TensorLayout::MAX_ELEMENTS;
            if !TensorLayout::is_addressable(shape.iter().copied())
                || TensorLayout::span(shape, strides).is_none()
                || strides.iter().any(is_far)
            {
                return Err(PlanError::TooLarge { name: name(), shape: shape.clone() });
            }
            if !alignment.is_power_of_two() || *alignment < parameter.element.bytes() {
                return refuse("its alignment must be a power of two, and at least the size of an element");
            }
            if parameter.role == Role::Sparse && TensorLayout::sparse(shape, parameter.element).as_ref() != Some(layout)
            {
                return refuse("a sparse tensor always has the layout that `TensorLayout::sparse` gives");
            }
            if matches!(parameter.role, Role::Out | Role::InOut) && TensorLayout::overlaps(shape, strides) {
                let (shape, strides) = (shape.clone(), strides.clone());
                return Err(PlanError::OverlappingOutput { parameter: name(), shape, strides });
            }
        }
        Ok(())
    }

    /// The extent of each named axis of `graph`, once every tensor is seen to agree.
    pub(crate) fn extents(&self, graph: &Graph) -> Result<Vec<usize>, PlanError> {
        if graph.tensors().count() != self.tensors.len() {
            return Err(PlanError::WrongTensorCount { expected: graph.tensors().count(), found: self.tensors.len() });
        }
        graph.extents(graph.tensors().zip(&self.tensors), &[])
    }
}
