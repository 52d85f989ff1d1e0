//! Describes an access to TMA, where TMA can make it.

use crate::element::ElementType;
use crate::emit::TensorMap;
use crate::program::{Access, Domain, Program, Source, Term, VECTOR_BYTES};

/// TMA addresses five dimensions.
pub const MAX_BATCH_RANK: usize = 3;
/// Coordinates are signed 32-bit numbers, and those of padding run past the extent.
pub const MAX_EXTENT: usize = 1 << 30;
const MAX_STRIDE: usize = 1 << 40;

/// A batch of matrices that TMA can address.
#[derive(Clone, Debug)]
pub struct MappedTensor {
    pub map: TensorMap,
    /// The batch dimensions that it is not broadcast over.
    pub batch_mask: u32,
    pub classes: Option<Box<Classes>>,
}

/// What a matrix needs whose boxes take the rows of one [class](super::skew). Its own map serves the long classes.
#[derive(Clone, Debug)]
pub struct Classes {
    /// The classes that have the most rows, and the map for those that have one fewer.
    pub long: usize,
    pub shorter: TensorMap,
    /// If one row of each class makes a line of the map, the elements between those rows.
    pub joined_stride: Option<usize>,
}

impl MappedTensor {
    /// `access` as matrices whose `inner` dimension is contiguous; each dimension comes with its extent.
    pub fn new(access: &Access, inner: (Source, usize), outer: (Source, usize), batch: &[usize]) -> Option<Self> {
        let element_bytes = access.element.bytes();
        if !access.is_strided() || access.alignment < VECTOR_BYTES || inner.1 > 1 && access.stride(inner.0) != 1 {
            return None;
        }
        let batched = |dimension: &usize| access.stride(Source::Batch(*dimension)) != 0;
        let batch_dimensions = (0..batch.len()).rev().filter(batched);
        let (mut extents, mut strides) = (vec![inner.1 as u64], Vec::new());
        for (source, extent) in
            [outer].into_iter().chain(batch_dimensions.clone().map(|d| (Source::Batch(d), batch[d])))
        {
            // Nothing steps along an extent of 1, so its stride may be anything valid.
            let stride = if extent == 1 { VECTOR_BYTES } else { access.stride(source).checked_mul(element_bytes)? };
            if stride == 0 || stride >= MAX_STRIDE || !stride.is_multiple_of(VECTOR_BYTES) {
                return None;
            }
            extents.push(extent as u64);
            strides.push(stride as u64);
        }
        let box_extents = vec![1; extents.len()];
        // wgmma would truncate an `f32` operand, which biases every sum toward zero.
        let rounds_to_tf32 = access.element == ElementType::F32 && inner.0 == Source::Depth;
        let (buffer, swizzle_bytes) = (access.buffer, 0);
        let map = TensorMap { buffer, element_bytes, rounds_to_tf32, extents, strides, box_extents, swizzle_bytes };
        Some(Self { map, batch_mask: batch_dimensions.map(|dimension| 1 << dimension).sum(), classes: None })
    }

    /// The same for what a program's main loop reads.
    pub fn of_operand(
        program: &Program,
        access: &Access,
        inner: (Source, usize),
        outer: (Source, usize),
    ) -> Option<Self> {
        match &program.groups {
            // A work item's group is its one batch coordinate.
            Some(groups) => {
                Self::new(&access.with_source(Source::Group, Source::Batch(0)), inner, outer, &[groups.count])
            }
            None => Self::new(access, inner, outer, &program.domain.batch),
        }
    }

    /// This matrix as a window of so many `lines` at each of its lines. A box that starts before its window has zeros there.
    pub fn in_windows(mut self, lines: u32) -> Self {
        let TensorMap { extents, strides, box_extents, .. } = &mut self.map;
        extents.insert(1, lines.into());
        strides.push(strides[0]);
        box_extents.push(1);
        self
    }

    /// A K-major operand, with the class of its rows as a third dimension.
    pub fn by_class(access: &Access, depth: usize, rows: usize, classes: usize) -> Option<Self> {
        let mut spread = spread(access, classes)?;
        spread.terms.push(Term { coordinate: Source::Batch(0).into(), stride: access.stride(Source::Row) });
        Self::of_classes(rows, classes, None, |classes, rows| {
            Self::new(&spread, (Source::Depth, depth), (Source::Row, rows), &[classes])
        })
    }

    /// A matrix of the epilogue, in lines that join one row of each class. Only those lines need be aligned.
    pub fn joined_classes(access: &Access, domain: &Domain, classes: usize) -> Option<Self> {
        let (spread, stride) = (spread(access, classes)?, access.stride(Source::Row));
        let fits = (domain.columns..=MAX_EXTENT / classes).contains(&stride);
        Self::of_classes(domain.rows, classes, Some(stride), |classes, rows| {
            let line = fits.then(|| (classes - 1) * stride + domain.columns)?;
            Self::new(&spread, (Source::Column, line), (Source::Row, rows), &[])
        })
    }

    /// `mapped` describes so many rows in each of the first so many classes.
    fn of_classes(
        rows: usize,
        classes: usize,
        joined_stride: Option<usize>,
        mapped: impl Fn(usize, usize) -> Option<Self>,
    ) -> Option<Self> {
        let long = (rows - 1) % classes + 1;
        // No work has fewer rows than classes, but the variants must be the same for any number.
        let shorter = mapped(classes, (rows / classes).max(1))?.map;
        Some(Self {
            classes: Some(Box::new(Classes { long, shorter, joined_stride })),
            ..mapped(long, rows.div_ceil(classes))?
        })
    }
}

/// The access to every `classes`th row.
fn spread(access: &Access, classes: usize) -> Option<Access> {
    let mut spread = access.clone();
    let term = spread.terms.iter_mut().find(|term| term.coordinate.source == Source::Row)?;
    term.stride = term.stride.checked_mul(classes)?;
    Some(spread)
}
