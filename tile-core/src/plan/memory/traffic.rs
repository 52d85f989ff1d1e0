//! What a program moves at each point, which is all that the choice of its layout depends on.

use crate::iterator::vector_width;
use crate::program::{Access, Program, Source};

/// The index of the rows in every pair.
pub(super) const ROWS: usize = 0;
/// The index of the columns in every pair.
pub(super) const COLUMNS: usize = 1;
pub(super) const SOURCES: [Source; 2] = [Source::Row, Source::Column];

/// The tensors that have an element for every point. The others are small, and come from the caches.
#[derive(Debug)]
pub(super) struct Traffic {
    pub extents: [usize; 2],
    pub entries: usize,
    pub streams: Vec<Stream>,
}

/// One such tensor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stream {
    pub stored: bool,
    pub element_bytes: u32,
    /// The axis along which its elements are neighbours, or nearest.
    pub axis: usize,
    /// The most elements that one instruction can move along it.
    pub width: u32,
}

impl Stream {
    pub fn of(access: &Access, stored: bool) -> Self {
        let [down, across] = SOURCES.map(|source| access.stride(source));
        let axis = if down != 0 && down < across { ROWS } else { COLUMNS };
        let width = vector_width(access, SOURCES[axis]).unwrap_or(1);
        Self { stored, element_bytes: access.element.bytes() as u32, axis, width }
    }

    /// The elements of the widest vector that the hardware has.
    pub fn widest(&self) -> u32 {
        16 / self.element_bytes
    }
}

impl Traffic {
    pub fn of(program: &Program) -> Self {
        let (domain, spans) = (&program.domain, program.spans());
        let all = program
            .loads()
            .map(|access| (access, false))
            .chain(program.stores.iter().map(|store| (&store.access, true)));
        let is_full = |access: &Access| domain.is_filled_by(access.span(&spans));
        let streams =
            all.filter(|(access, _)| is_full(access)).map(|(access, stored)| Stream::of(access, stored)).collect();
        Self { extents: [domain.rows, domain.columns], entries: domain.batch.iter().product(), streams }
    }

    /// The points of the domain.
    pub fn points(&self) -> usize {
        self.entries.saturating_mul(self.extents[ROWS]).saturating_mul(self.extents[COLUMNS])
    }

    /// The tensors that are contiguous along `axis`.
    pub fn along(&self, axis: usize) -> impl Iterator<Item = &Stream> {
        self.streams.iter().filter(move |stream| stream.axis == axis)
    }

    /// The axis along which most bytes lie. Stores count double, since scattering them costs more.
    pub fn major_axis(&self) -> usize {
        let weight =
            |axis| self.along(axis).map(|stream| stream.element_bytes << u32::from(stream.stored)).sum::<u32>();
        if weight(ROWS) > weight(COLUMNS) { ROWS } else { COLUMNS }
    }

    /// Whether tensors lie along both axes.
    pub fn is_crosswise(&self) -> bool {
        [ROWS, COLUMNS].iter().all(|&axis| self.along(axis).next().is_some())
    }

    /// The bytes that are loaded for each point, or 1 if none are.
    pub fn loaded_bytes(&self) -> u32 {
        self.streams.iter().filter(|stream| !stream.stored).map(|stream| stream.element_bytes).sum::<u32>().max(1)
    }

    /// The widest vector along `axis` that every tensor contiguous along it allows.
    pub fn width(&self, axis: usize) -> u32 {
        self.along(axis).map(|stream| stream.width).min().unwrap_or(4)
    }
}
