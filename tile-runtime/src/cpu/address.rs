//! Turns accesses into addresses, and moves strips between them and registers.

use std::collections::BTreeSet;
use std::ptr;

use tile_core::element::{Element, ElementType};
use tile_core::program::{Access, Buffer, Coordinate, Grain, Source, Term, Workspace};
use tile_core::with_element;

use super::blocking::Block;
use super::copy::{copy, copy_out};
use super::matrix::Matrix;
use super::script::Script;
use super::vector::{room, values, with_word};

/// The offset of an element that is not there. Sums of offsets saturate, so it stays absent.
const ABSENT: usize = usize::MAX;

pub struct Memory<'a> {
    /// Each tensor's address and each number's bits.
    pub parameters: &'a [u64],
    pub workspace: &'a Workspace,
    /// The address of an offset in the workspace.
    pub address: &'a (dyn Fn(usize) -> usize + Sync),
}

impl Memory<'_> {
    pub fn start(&self, buffer: Buffer) -> *mut u8 {
        ptr::with_exposed_provenance_mut(match self.workspace.locate(buffer) {
            (Some(position), offset) => self.parameters[position] as usize + offset,
            (None, offset) => (self.address)(offset),
        })
    }
}

/// An integer of any type.
///
/// # Safety
/// `pointer` is aligned and valid for the type.
pub unsafe fn read_integer(element: ElementType, pointer: *const u8) -> i64 {
    // SAFETY: the caller's.
    with_element!(element, T => unsafe { pointer.cast::<T>().read() }.cast())
}

/// An index as a position. One past the end is none either, and is a fault of `parameter`.
pub fn checked(index: i64, extent: usize, parameter: usize, faults: &mut BTreeSet<usize>) -> Option<usize> {
    let position = usize::try_from(index).ok()?;
    faults.extend((position >= extent).then_some(parameter));
    (position < extent).then_some(position)
}

/// The points that are being worked on, and the values that have been computed there.
pub struct Strip<'a> {
    pub memory: &'a Memory<'a>,
    pub script: &'a Script,
    pub batch: Vec<usize>,
    pub points: Block,
    /// Where each instruction's result is.
    pub results: Vec<*const u8>,
    segments: Vec<Segment>,
}

/// Columns of a strip whose elements are evenly spaced, or are all one.
#[derive(Clone, Copy)]
struct Segment {
    first: usize,
    count: usize,
    /// The part of the first's offset that is the same in every row.
    offset: usize,
}

impl<'a> Strip<'a> {
    pub fn new(memory: &'a Memory<'a>, script: &'a Script) -> Self {
        let points = Block { entry: 0, rows: 0..0, columns: 0..0, overlap: [0, 0], part: [0, 0], group: None };
        let results = vec![ptr::null(); script.instructions.len()];
        Self { memory, script, batch: Vec::new(), points, results, segments: Vec::new() }
    }

    pub fn size(&self) -> [usize; 2] {
        [self.points.rows.len(), self.points.columns.len()]
    }

    /// An instruction's result, broadcast over the strip.
    pub fn result(&self, instruction: usize) -> Matrix {
        let form = self.script.instructions[instruction].form;
        let strides = [usize::from(form.0[0]) * form.size(self.size())[1], usize::from(form.0[1])];
        Matrix { start: self.results[instruction].cast_mut(), strides }
    }

    /// A coordinate at a row and column of the strip, unless it is a position of -1.
    ///
    /// # Safety
    /// The point is in the strip, where any value that the coordinate starts from has been computed.
    pub unsafe fn coordinate(&self, coordinate: &Coordinate, row: usize, column: usize) -> Option<usize> {
        let start = match coordinate.source {
            Source::Batch(dimension) => self.batch[dimension],
            Source::Row => self.points.rows.start + row,
            Source::Column => self.points.columns.start + column,
            Source::Depth | Source::DepthPart | Source::Rank => 0,
            Source::Group => self.points.group?,
            Source::RowPart => self.points.part[0],
            Source::ColumnPart => self.points.part[1],
            Source::Value(id) => {
                // SAFETY: the caller's; a position is an `i64`.
                usize::try_from(unsafe { *self.result(self.script.computing[id.0]).at::<i64>(row, column) }).ok()?
            }
        };
        Some(coordinate.steps.iter().fold(start, |position, step| step.apply(position)))
    }

    /// # Safety
    /// As for [`coordinate`](Self::coordinate).
    unsafe fn offset<'t>(&self, terms: impl Iterator<Item = &'t Term>, row: usize, column: usize) -> usize {
        let offset = |term: &Term| {
            // SAFETY: the caller's.
            unsafe { self.coordinate(&term.coordinate, row, column) }.map_or(ABSENT, |at| at * term.stride)
        };
        terms.map(offset).fold(0, usize::saturating_add)
    }

    /// The address of an access that depends on no value, at a point of the strip and at place 0 of any run or top.
    pub fn address(&self, access: &Access, row: usize, column: usize) -> *mut u8 {
        assert!(access.values().next().is_none(), "such an address needs its values");
        // SAFETY: no term starts from a value.
        let offset = unsafe { self.offset(access.terms.iter(), row, column) };
        self.memory.start(access.buffer).wrapping_add(offset * access.element.bytes())
    }

    /// An address that a main loop reads, at `line` along `source` and `depth` along K, in the strip's entry or group.
    pub fn operand_address(&self, access: &Access, source: Source, line: usize, depth: usize) -> *mut u8 {
        let offset = |term: &Term| {
            let start = match term.coordinate.source {
                Source::Batch(dimension) => self.batch[dimension],
                Source::Group => self.points.group.unwrap_or(0),
                own if own == source => line,
                _ => depth,
            };
            term.coordinate.steps.iter().fold(start, |position, step| step.apply(position)) * term.stride
        };
        self.memory
            .start(access.buffer)
            .wrapping_add(access.terms.iter().map(offset).sum::<usize>() * access.element.bytes())
    }

    /// The strip's part of an access, if it is linear in the row and the column.
    pub fn matrix(&self, access: &Access) -> Option<Matrix> {
        let is_linear = |term: &Term| match term.coordinate.source {
            Source::Row | Source::Column => term.coordinate.steps.is_empty(),
            source => !matches!(source, Source::Value(_)),
        };
        access.terms.iter().all(is_linear).then(|| Matrix {
            start: self.address(access, 0, 0),
            strides: [access.stride(Source::Row), access.stride(Source::Column)],
        })
    }

    /// Loads the first `size` rows and columns of the strip, to `register` unless they are dense and `may_borrow`.
    ///
    /// # Safety
    /// The access is valid at the strip's points, its values are computed, and the register is large enough.
    pub unsafe fn load(&mut self, access: &Access, size: [usize; 2], register: *mut u8, may_borrow: bool) -> *const u8 {
        let bytes = access.element.bytes();
        // SAFETY: the caller's.
        unsafe {
            match self.matrix(access) {
                Some(matrix) if may_borrow && matrix.is_dense(size) => return matrix.start,
                Some(matrix) => copy(matrix, Matrix::dense(register, size[1]), size, bytes),
                None => {
                    register.write_bytes(0, size[0] * size[1] * bytes);
                    with_word!(bytes, T => self.walk(access, size, false, |place, first: *mut T, count, stride| {
                        let results = room::<T>(register.add(place * bytes), count);
                        match stride {
                            0 => results.fill(*first),
                            1 => results.copy_from_slice(values(first.cast(), count)),
                            _ => (0..count).for_each(|at| results[at] = *first.add(at * stride)),
                        }
                    }));
                }
            }
        }
        register
    }

    /// Stores the first `size` rows and columns of the strip. Of each run that shares an address, the first writes it.
    ///
    /// # Safety
    /// The access is valid at the strip's points, its values are computed, and `values` holds as many. If it `streams`,
    /// the rules of [`copy_out`] hold.
    pub unsafe fn store(&mut self, access: &Access, size: [usize; 2], values: *const u8, streams: bool) {
        let bytes = access.element.bytes();
        // SAFETY: the caller's.
        unsafe {
            match self.matrix(access) {
                Some(matrix) if matrix.start.cast_const() == values => {}
                Some(matrix) if streams => copy_out(values, matrix, size, bytes),
                Some(matrix) => copy(Matrix::dense(values, size[1]), matrix, size, bytes),
                None => with_word!(bytes, T => {
                    self.walk(access, size, true, |place, first: *mut T, count, stride| {
                        (0..count).for_each(|at| *first.add(at * stride) = *values.cast::<T>().add(place + at));
                    })
                }),
            }
        }
    }

    /// Visits each segment of each row whose elements are there, with its place in a register, its first element, and
    /// their count and stride. With `leaders`, it takes only the first point of each run that shares an address.
    ///
    /// # Safety
    /// The access's values are computed.
    #[inline(always)]
    unsafe fn walk<T>(
        &mut self,
        access: &Access,
        [rows, columns]: [usize; 2],
        leaders: bool,
        visit: impl Fn(usize, *mut T, usize, usize),
    ) {
        let (mut per_row, mut per_column, mut pointwise) = (Vec::new(), Vec::new(), Vec::new());
        for term in &access.terms {
            match term.coordinate.span(&self.script.spans) {
                span if span.columns == Grain::Whole => per_row.push(term),
                span if span.rows == Grain::Whole => per_column.push(term),
                _ => pointwise.push(term),
            }
        }
        let span = access.span(&self.script.spans);
        let [row_run, run] = [span.rows, span.columns].map(|grain| if let Grain::Run(run) = grain { run } else { 1 });
        let is_linear = pointwise.is_empty() && per_column.iter().all(|term| term.coordinate == Source::Column.into());
        let stride = if is_linear { per_column.iter().map(|term| term.stride).sum() } else { 0 };
        let (start, mut segments) = (self.memory.start(access.buffer).cast::<T>(), std::mem::take(&mut self.segments));
        segments.clear();
        // SAFETY: the caller's; every point is in the strip.
        unsafe {
            let mut first = 0;
            while first < columns {
                let phase = (self.points.columns.start + first) % run;
                let length = if is_linear { columns } else { (run - phase).min(columns - first) };
                if !leaders || phase == 0 {
                    let count = if leaders && !is_linear { 1 } else { length };
                    segments.push(Segment { first, count, offset: self.offset(per_column.iter().copied(), 0, first) });
                }
                first += length;
            }
            for row in (0..rows).filter(|row| !leaders || (self.points.rows.start + row).is_multiple_of(row_run)) {
                let row_offset = self.offset(per_row.iter().copied(), row, 0);
                for &Segment { first, count, offset } in &segments {
                    let own = if pointwise.is_empty() { 0 } else { self.offset(pointwise.iter().copied(), row, first) };
                    let offset = row_offset.saturating_add(offset).saturating_add(own);
                    if offset != ABSENT {
                        visit(row * columns + first, start.wrapping_add(offset), count, stride);
                    }
                }
            }
        }
        self.segments = segments;
    }
}
