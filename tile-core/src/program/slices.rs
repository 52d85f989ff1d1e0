//! Runs a pair of programs on a few of their rows at a time, so that the scores between them take bounded memory.

use super::builder::Builder;
use super::{Access, Buffer, Coordinate, Grain, Program, Source, Span, ValueOp, Workspace};
use crate::PlanError;
use crate::element::ElementType;
use crate::graph::Over;
use crate::scalar::ScalarOp;

const REASON: &str = "one slice of a product's operand, which an earlier product gives and no main loop chains";
/// Slices are not worth their launches unless there are this many, and a row of scores is this many times as long as
/// those that the pair reads and writes.
const FEWEST_SLICES: usize = 4;
const LEAST_GROWTH: usize = 8;
/// The rows of a slice are a multiple of this, which suits every tile.
const ROW_MULTIPLE: usize = 128;

/// Slices all have one size, and so one schedule. The last along an axis overlaps the one before.
pub struct Slices {
    /// The producer and the consumer of the first slice. Tensors that change from slice to slice are views.
    programs: [Program; 2],
    /// For each batch dimension and then the rows: the whole extent, and a slice's.
    axes: Vec<[usize; 2]>,
    /// For each view: its buffer, and its stride in bytes along each of those axes.
    views: Vec<(Buffer, Vec<usize>)>,
    /// The temporary that would have held all the scores.
    pub replaced: Buffer,
}

impl Slices {
    /// Slices of about so many `points` of scores, if a [pair](super::fuse::Stage::Pair) gains from them.
    pub fn new(
        producer: &Program,
        consumer: &Program,
        points: usize,
        workspace: &mut Workspace,
    ) -> Result<Option<Self>, PlanError> {
        let (domain, link) = (&producer.domain, &consumer.accumulators[0].products[0].left);
        let line = producer
            .products()
            .map(|product| product.depth)
            .fold(0, usize::max)
            .saturating_add(consumer.domain.columns);
        if domain.points() < (FEWEST_SLICES * points) as f64 || domain.columns / LEAST_GROWTH < line {
            return Ok(None);
        }
        let mut room = (points / domain.columns).next_multiple_of(ROW_MULTIPLE).max(ROW_MULTIPLE);
        let mut axes: Vec<_> = domain.batch.iter().chain([&domain.rows]).map(|&extent| [extent, 1]).collect();
        for (inwards, [extent, own]) in axes.iter_mut().rev().enumerate() {
            let even = extent.div_ceil(extent.div_ceil(room.max(1)));
            *own = if inwards == 0 { even.next_multiple_of(ROW_MULTIPLE).min(*extent) } else { even };
            room = if own == extent { room / *extent } else { 1 };
        }
        let overlaps = axes.iter().any(|&[extent, own]| !extent.is_multiple_of(own));
        if !are_independent(producer, consumer, link.buffer, overlaps) {
            return Ok(None);
        }

        let (mut programs, mut views) = ([producer.clone(), consumer.clone()], Vec::new());
        for domain in programs.iter_mut().map(|program| &mut program.domain) {
            domain.batch.iter_mut().chain([&mut domain.rows]).zip(&axes).for_each(|(extent, &[_, own])| *extent = own);
        }
        let span = Span { rows: if link.depends_on(Source::Row) { Grain::EACH } else { Grain::Whole }, ..Span::FULL };
        let scores = programs[0].domain.temporary(link.element, span, None, workspace, REASON)?;
        for (program, keys) in programs.iter_mut().zip([Source::Column, Source::Depth]) {
            program.for_each_access(|access| match access.buffer == link.buffer {
                true => *access = scores.with_source(Source::Column, keys),
                false => make_view(access, &axes, &mut views),
            });
        }
        Ok(Some(Self { programs, axes, views, replaced: link.buffer }))
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|&[extent, own]| extent.div_ceil(own)).product()
    }

    /// Where a slice starts along each axis.
    fn starts(&self, mut slice: usize) -> Vec<usize> {
        let start = |&[extent, own]: &[usize; 2]| {
            let position = slice % extent.div_ceil(own);
            slice /= extent.div_ceil(own);
            (position * own).min(extent - own)
        };
        let mut starts: Vec<_> = self.axes.iter().rev().map(start).collect();
        starts.reverse();
        starts
    }

    /// A slice's programs. They number their views from 0.
    pub fn programs(&self, slice: usize) -> Vec<Program> {
        let starts = self.starts(slice);
        self.programs.iter().map(|program| program.counted_from(&starts).reshaped()).collect()
    }

    /// Where each of those views starts, in bytes.
    pub fn views(&self, slice: usize) -> impl Iterator<Item = (Buffer, usize)> {
        let starts = self.starts(slice);
        self.views.iter().map(move |(buffer, strides)| (*buffer, strides.iter().zip(&starts).map(|(a, b)| a * b).sum()))
    }
}

/// Whether no slice needs what another writes, and each can be reached by moving addresses.
fn are_independent(producer: &Program, consumer: &Program, link: Buffer, overlaps: bool) -> bool {
    let is_plain = |at: &Coordinate| at.steps.is_empty() || !matches!(at.source, Source::Row | Source::Batch(_));
    let goes_by_rows = |program: &Program| {
        let addressed = program.accesses().flat_map(|access| &access.terms).map(|term| &term.coordinate);
        addressed.chain(program.coordinate_values()).all(is_plain)
            && program.reductions().all(|(_, reduce)| reduce.over != Over::Rows)
            && program.stores.iter().all(|store| store.access.is_strided())
    };
    let is_passed_by_row = |written: &Access| {
        let mut reads =
            consumer.main_loop_inputs().chain(consumer.loads()).filter(|read| read.buffer == written.buffer);
        written.buffer == link || !producer.reads(written.buffer) && reads.all(|read| read == written)
    };
    // What is updated in place must be so once.
    let is_written_once =
        |written: &Access| !consumer.reads(written.buffer) || !overlaps && written.depends_on(Source::Row);
    goes_by_rows(producer)
        && goes_by_rows(consumer)
        && producer.stores.iter().all(|store| is_passed_by_row(&store.access))
        && consumer.stores.iter().all(|store| !producer.reads(store.access.buffer) && is_written_once(&store.access))
}

/// Makes `access` one of a view, if it changes from slice to slice.
fn make_view(access: &mut Access, axes: &[[usize; 2]], views: &mut Vec<(Buffer, Vec<usize>)>) {
    let (sources, bytes) = ((0..axes.len() - 1).map(Source::Batch).chain([Source::Row]), access.element.bytes());
    let stride =
        |(source, &[extent, own]): (Source, &[usize; 2])| if own < extent { access.stride(source) * bytes } else { 0 };
    let view = (access.buffer, sources.zip(axes).map(stride).collect::<Vec<_>>());
    if view.1.iter().all(|&stride| stride == 0) {
        return;
    }
    let starts = view
        .1
        .iter()
        .zip(axes)
        .fold(0, |bits, (stride, &[extent, own])| bits | (stride * own) | (stride * (extent - own)));
    access.alignment = 1 << (starts | access.alignment).trailing_zeros();
    access.buffer = Buffer::View(views.iter().position(|known| *known == view).unwrap_or_else(|| {
        views.push(view);
        views.len() - 1
    }));
}

impl Program {
    /// This program with the positions along its batch dimensions, and then its rows, counted from `starts`.
    fn counted_from(&self, starts: &[usize]) -> Self {
        let mut builder = Builder::default();
        let stores = builder.import(self, |builder, _, value| match value.op {
            ValueOp::Coordinate(Coordinate { source: source @ (Source::Batch(_) | Source::Row), .. }) => {
                let first = starts[if let Source::Batch(dimension) = source { dimension } else { starts.len() - 1 }];
                let terms = [value.op, ValueOp::Extent(first)].map(|op| builder.push(op, ElementType::I64));
                builder.map(ScalarOp::Add, ElementType::I64, &terms)
            }
            op => builder.push(op, value.element),
        });
        builder.finish(self.domain.clone(), stores, self.pipelines.clone())
    }
}
