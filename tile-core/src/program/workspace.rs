//! The memory through which one launch passes values to a later one.

use super::{Access, Buffer, Source, Term};
use crate::PlanError;
use crate::element::ElementType;

/// The temporaries of a plan, laid end to end in one allocation.
#[derive(Clone, Debug, Default)]
pub struct Workspace {
    temporaries: Vec<Temporary>,
    bytes: usize,
    /// The buffer that each [`Buffer::View`] is of, and where in it that starts, in bytes.
    views: Vec<(Buffer, usize)>,
}

/// A place where the graph is cut.
#[derive(Clone, Debug)]
pub struct Temporary {
    /// Why the value has to reach memory.
    pub reason: String,
    /// Its element type.
    pub element: ElementType,
    /// Its extents, outermost first.
    pub shape: Vec<usize>,
    /// Where it starts in the workspace, in bytes.
    pub offset: usize,
    /// Its size, padding included.
    pub bytes: usize,
    /// Whether it has the partial results of a reduction that follows a product.
    pub(crate) has_product_parts: bool,
}

impl Workspace {
    /// The alignment in bytes that the allocation must have, and that each temporary then has.
    pub const ALIGNMENT: usize = 256;
    /// Rows are padded to this many bytes, so that the widest loads and TMA can always be used.
    const ROW_ALIGNMENT: usize = 16;
    /// Long rows are padded to whole lines of L2, which serves those up to twice as fast.
    const LINE: usize = 128;

    /// Adds a temporary with these dimensions, outermost first, and returns the access that addresses it by them.
    pub fn allocate(
        &mut self,
        element: ElementType,
        dimensions: &[(Source, usize)],
        reason: impl Into<String>,
    ) -> Result<Access, PlanError> {
        let shape: Vec<usize> = dimensions.iter().map(|&(_, extent)| extent).collect();
        let too_large = || PlanError::TooLarge { name: "the workspace".into(), shape: shape.clone() };
        let mut terms = Vec::new();
        let mut stride = 1_usize;
        for &(source, extent) in dimensions.iter().rev() {
            terms.insert(0, Term { coordinate: source.into(), stride });
            let padded = if stride == 1 { Self::padded(extent, element.bytes()) } else { extent };
            stride = padded.checked_mul(stride).ok_or_else(too_large)?;
        }
        let offset = self.bytes.next_multiple_of(Self::ALIGNMENT);
        let bytes = stride.checked_mul(element.bytes()).ok_or_else(too_large)?;
        self.bytes = offset.checked_add(bytes).filter(|&end| isize::try_from(end).is_ok()).ok_or_else(too_large)?;
        let (reason, has_product_parts) = (reason.into(), false);
        self.temporaries.push(Temporary { reason, element, shape, offset, bytes, has_product_parts });
        Ok(Access {
            buffer: Buffer::Temporary(self.temporaries.len() - 1),
            element,
            alignment: Self::ALIGNMENT,
            terms,
            metadata: None,
        })
    }

    /// Notes that the newest temporary has a product's partial results.
    pub(super) fn mark_product_parts(&mut self) {
        self.temporaries.last_mut().expect("one was just allocated").has_product_parts = true;
    }

    pub(crate) fn has_product_parts(&self, buffer: Buffer) -> bool {
        matches!(buffer, Buffer::Temporary(position) if self.temporaries[position].has_product_parts)
    }

    /// The elements from one row of a temporary to the next.
    pub(crate) fn padded(columns: usize, element_bytes: usize) -> usize {
        let alignment = if columns >= 2 * Self::LINE { Self::LINE } else { Self::ROW_ALIGNMENT };
        if columns > 1 {
            columns.checked_next_multiple_of(alignment / element_bytes).unwrap_or(usize::MAX)
        } else {
            columns
        }
    }

    /// Gives up all but the first `count` temporaries.
    pub(crate) fn truncate(&mut self, count: usize) {
        self.temporaries.truncate(count);
        self.bytes = self.temporaries.last().map_or(0, |last| last.offset + last.bytes);
    }

    /// Takes back the memory of temporaries that no launch uses after all. They keep their positions, and have no bytes.
    pub(crate) fn release(&mut self, buffers: &[Buffer]) {
        self.bytes = 0;
        for (position, temporary) in self.temporaries.iter_mut().enumerate() {
            temporary.offset = self.bytes;
            if buffers.contains(&Buffer::Temporary(position)) {
                temporary.bytes = 0;
            } else {
                temporary.offset = self.bytes.next_multiple_of(Self::ALIGNMENT);
            }
            self.bytes = temporary.offset + temporary.bytes;
        }
    }

    /// Adds views, and returns the position of the first.
    pub(crate) fn add_views(&mut self, views: impl Iterator<Item = (Buffer, usize)>) -> usize {
        let first = self.views.len();
        self.views.extend(views);
        first
    }

    /// Where a buffer starts, in bytes: in the tensor parameter at a position, or else in the workspace.
    pub fn locate(&self, buffer: Buffer) -> (Option<usize>, usize) {
        match buffer {
            Buffer::Parameter(position) => (Some(position), 0),
            Buffer::Temporary(position) => (None, self.temporaries[position].offset),
            Buffer::View(position) => {
                let (whole, offset) = self.views[position];
                let (parameter, start) = self.locate(whole);
                (parameter, start + offset)
            }
            Buffer::Link(_) => unreachable!("a link is in registers"),
        }
    }

    /// The parameter or the temporary that a buffer is, or is part of.
    pub(crate) fn whole(&self, buffer: Buffer) -> Buffer {
        if let Buffer::View(position) = buffer { self.views[position].0 } else { buffer }
    }

    /// The temporaries that have memory, each with its position.
    pub(crate) fn in_use(&self) -> impl Iterator<Item = (usize, &Temporary)> {
        self.temporaries.iter().enumerate().filter(|(_, temporary)| temporary.bytes > 0)
    }

    /// The temporaries, which [`Buffer::Temporary`] indexes.
    pub fn temporaries(&self) -> &[Temporary] {
        &self.temporaries
    }

    /// The size of the allocation.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
