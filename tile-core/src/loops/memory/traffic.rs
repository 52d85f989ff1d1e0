//! What a program moves at each point, which is all that the choice of its layout depends on.

use crate::program::{Access, Domain, Program, Source};

/// The index of the rows in every pair.
pub(super) const ROWS: usize = 0;
/// The index of the columns in every pair.
pub(super) const COLUMNS: usize = 1;
pub(super) const SOURCES: [Source; 2] = [Source::Row, Source::Column];
pub(super) const VECTOR_BYTES: u32 = crate::program::VECTOR_BYTES as u32;
/// A line of the caches. Memory is only at full speed when each request covers whole ones.
pub(super) const LINE_BYTES: u32 = 128;

/// The tensors that have an element for every point. The others are small, and come from the caches.
#[derive(Clone, Debug)]
pub(super) struct Traffic {
    pub extents: [usize; 2],
    pub entries: usize,
    pub streams: Vec<Stream>,
}

/// One such tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stream {
    pub stored: bool,
    pub element_bytes: u32,
    /// The axis along which its elements are neighbours, or nearest.
    pub axis: usize,
    /// The most elements that one instruction can move along it.
    pub width: u32,
    /// Whether it is evenly spaced lines of neighbours, which can be staged in shared memory.
    pub in_lines: bool,
}

impl Stream {
    pub fn of(access: &Access, stored: bool) -> Self {
        let [down, across] = SOURCES.map(|source| access.stride(source));
        let axis = if down != 0 && down < across { ROWS } else { COLUMNS };
        let width = access.vector_width(SOURCES[axis]).unwrap_or(1);
        let is_dimension = |source| SOURCES.contains(&source) || matches!(source, Source::Batch(_));
        let is_plain = access.is_strided() && access.terms.iter().all(|term| is_dimension(term.coordinate.source));
        let in_lines = is_plain && access.stride(SOURCES[axis]) == 1;
        Self { stored, element_bytes: access.element.bytes() as u32, axis, width, in_lines }
    }

    /// The elements of the widest vector that the hardware has.
    pub fn widest(&self) -> u32 {
        VECTOR_BYTES / self.element_bytes
    }

    /// Whether its own vectors are so narrow that it pays to stage it.
    pub fn is_misaligned(&self) -> bool {
        self.width * self.element_bytes < VECTOR_BYTES / 2
    }

    /// The most neighbours that a thread should take. L1 joins the parts of a split load, but nothing joins a store's.
    pub fn vector(&self) -> u32 {
        if self.is_misaligned() && (self.in_lines || !self.stored) { self.widest() } else { self.width }
    }
}

impl Traffic {
    pub fn of(program: &Program) -> Self {
        let (domain, spans) = (&program.domain, program.spans());
        let all = program
            .loads()
            .map(|access| (access, false))
            .chain(program.stores.iter().map(|store| (&store.access, true)));
        // A lookup's lines stand for its rows.
        let has_lines = |access: &Access| access.depends_on(Source::Depth) && access.depends_on(Source::Column);
        let is_full = |access: &Access| domain.is_filled_by(access.span(&spans)) || has_lines(access);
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

    /// Whether a tensor along `axis` goes through shared memory for its alignment.
    pub fn is_staged(&self, axis: usize) -> bool {
        self.along(axis).any(|stream| stream.is_misaligned() && stream.in_lines)
    }

    /// The bytes that are loaded for each point, or 1 if none are.
    pub fn loaded_bytes(&self) -> u32 {
        self.streams.iter().filter(|stream| !stream.stored).map(|stream| stream.element_bytes).sum::<u32>().max(1)
    }

    /// The neighbours along `axis` that a thread should take, for the tensors that lie along it.
    pub fn vector(&self, axis: usize) -> u32 {
        let vector = self.along(axis).map(Stream::vector).min().unwrap_or(1);
        self.extents[axis].min(vector as usize).next_power_of_two() as u32
    }

    /// The size of the narrowest element along `axis`.
    pub fn element_bytes(&self, axis: usize) -> u32 {
        self.along(axis).map(|stream| stream.element_bytes).min().unwrap_or(4)
    }
}

/// The elements from the first that a strided access touches to the last.
pub(super) fn spanned_elements(access: &Access, domain: &Domain) -> usize {
    let batch = domain.batch.iter().enumerate().map(|(position, &extent)| (Source::Batch(position), extent));
    let dimensions = batch.chain(SOURCES.into_iter().zip([domain.rows, domain.columns]));
    dimensions.map(|(source, extent)| access.stride(source) * (extent - 1)).sum::<usize>() + 1
}
