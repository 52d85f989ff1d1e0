//! How a domain is cut into blocks, and blocks are dealt out to threads.

use std::borrow::Cow;
use std::ops::Range;

use tile_core::PlanError;
use tile_core::graph::Over;
use tile_core::program::{Domain, Program, Source, Span, ValueOp, Workspace};

/// The size of one value over a strip, so that those that are live at once stay in the first-level cache.
const STRIP_BYTES: usize = 6144;
/// The same where memory sets the pace, which goes on loading during a short strip's arithmetic but not a long one's.
const STREAMED_STRIP_BYTES: usize = 4096;
/// The points that are worth waking a thread for.
const JOB_POINTS: usize = 1 << 16;
/// The multiply-adds that take as long as one point of an epilogue.
const MULTIPLY_ADDS_PER_POINT: usize = 16;
/// The largest block of a product. Its operands are packed again for each block, so smaller ones cost time.
const PRODUCT_BLOCK: [usize; 2] = [1024, 512];
/// A product's block is not halved below this for the sake of more threads or less memory.
const LEAST_PRODUCT_SIDE: usize = 64;
/// The bytes down the strip of a transpose. Each strip prefetches the next, so short runs cost nothing.
const TURNED_STRIP_BYTES: usize = 128;
/// Its columns: enough that few of a row's cache lines are only partly stored, and no power of two, so that rows share
/// no cache sets.
const TURNED_COLUMNS: usize = 384;
/// The blocks that a transpose has before they grow taller; nothing prefetches the first strip of each.
const TURNED_BLOCKS: usize = 128;
/// The rows of a block that reduces over rows: enough to keep the partial results small, and few enough to sum accurately.
const PART_ROWS: [usize; 2] = [256, 2048];

/// Some rows and columns of one batch entry.
#[derive(Clone)]
pub struct Block {
    /// The batch entry, counted through all dimensions.
    pub entry: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// How many rows and columns before its own its products also cover. All blocks then have products of one size,
    /// which the `gemm` crate sums in one order, and so equal rows give equal bits.
    pub overlap: [usize; 2],
    /// Its position among the blocks, down and across.
    pub part: [usize; 2],
    /// The group of its rows, if they are in one.
    pub group: Option<usize>,
}

/// The positions of a block along one axis, and by how many it falls short of the others.
type Piece = (Range<usize>, usize);

/// Piece number `part` of `whole`, in pieces of `length`.
fn piece(whole: &Range<usize>, length: usize, part: usize) -> Piece {
    let own = whole.start + part * length..whole.end.min(whole.start + (part + 1) * length);
    let short = length.min(whole.len()) - own.len();
    (own, short)
}

/// A length of at most `most` that cuts `extent` into as few pieces, of which the last is nearly whole.
fn evened(extent: usize, most: usize) -> usize {
    extent.div_ceil(extent.div_ceil(most).max(1)).next_multiple_of(16).clamp(1, most)
}

#[derive(Clone)]
pub struct Blocking {
    domain: Domain,
    /// The rows and columns of a block.
    pub block: [usize; 2],
    pub strip_rows: usize,
    /// Whether the blocks down, and those across, must run in order on one thread.
    in_order: [bool; 2],
    /// The points of a block, weighted by their cost.
    work: usize,
    /// With groups, the rows, the overlap and the group of each block down.
    bands: Option<Vec<(Piece, Option<usize>)>>,
}

impl Blocking {
    /// The blocks of `program`; the program to run on them, then any that fold its partial reductions.
    pub fn with_partials<'a>(
        program: &'a Program,
        workspace: &mut Workspace,
    ) -> Result<(Self, Cow<'a, [Program]>), PlanError> {
        if let Some(flat) = program.flattened() {
            return Ok((Self::new(&flat, 1), Cow::Owned(vec![flat])));
        }
        let blocking = Self::new(program, column_unit(program));
        let reduces = |over| program.reductions().any(|(_, reduce)| reduce.over == over);
        let [down, across] = blocking.counts();
        let programs =
            match (reduces(Over::Rows).then_some(down), (reduces(Over::Columns) && across > 1).then_some(across)) {
                (None, None) => Cow::Borrowed(std::slice::from_ref(program)),
                (row_parts, column_parts) => {
                    Cow::Owned(program.defer_reductions(row_parts, column_parts, workspace)?)
                }
            };
        Ok((blocking, programs))
    }

    pub fn whole_rows(program: &Program) -> Self {
        Self::new(program, program.domain.columns)
    }

    /// For a formula, which is computed in blocks that its product chooses.
    pub fn of_lines(program: &Program) -> Self {
        let (domain, columns) = (program.domain.clone(), program.domain.columns);
        let strip_rows = (STRIP_BYTES / size_of::<f32>() / columns).max(1);
        Self { domain, block: [strip_rows, columns], strip_rows, in_order: [false; 2], work: 1, bands: None }
    }

    /// Blocks whose width is a multiple of `unit`, or all the columns.
    fn new(program: &Program, unit: usize) -> Self {
        let domain = program.domain.clone();
        let fit = |[rows, columns]: [usize; 2]| {
            [rows.clamp(1, domain.rows), columns.next_multiple_of(unit).min(domain.columns)]
        };
        let spans = program.spans();
        let depth: usize = program.accumulators.iter().flat_map(|sum| &sum.products).map(|product| product.depth).sum();
        let stores = program.stores.iter().map(|store| &store.access);
        let transposes = program.loads().chain(stores).any(|access| {
            access.span(&spans) == Span::FULL
                && (1..access.stride(Source::Column)).contains(&access.stride(Source::Row))
        });

        let changing = program.ids().filter(|id| spans[id.0] != Span::UNIFORM && spans[id.0] != Span::PER_ROW);
        let widest = changing.map(|id| program[id].element.bytes()).max().unwrap_or(size_of::<f32>());
        let strip_points = if depth == 0 { STREAMED_STRIP_BYTES } else { STRIP_BYTES } / widest;
        let turned = [TURNED_STRIP_BYTES / widest, TURNED_COLUMNS];
        let entries: usize = domain.batch.iter().product();
        let [mut rows, mut columns] = match (depth, transposes && domain.rows > 1) {
            (0, true) => fit([1, turned[1].max(strip_points / domain.rows)]),
            (0, false) => fit([1, strip_points]),
            _ => fit(PRODUCT_BLOCK),
        };
        if depth == 0 {
            let sums_down = program.reductions().any(|(_, reduce)| reduce.over == Over::Rows);
            let [least, most] = if sums_down { PART_ROWS } else { [1, usize::MAX] };
            rows = (JOB_POINTS / columns).clamp(least, most).min(domain.rows);
            if transposes && columns <= turned[1] {
                let down = TURNED_BLOCKS.div_ceil(entries * domain.columns.div_ceil(columns));
                rows = rows.max(domain.rows.div_ceil(down).min(most)).next_multiple_of(turned[0]).min(domain.rows);
            }
        } else {
            loop {
                let blocks = entries * domain.rows.div_ceil(rows) * domain.columns.div_ceil(columns);
                let too_large = rows * columns * program.accumulators.len() > 2 * PRODUCT_BLOCK[0] * PRODUCT_BLOCK[1];
                let half = |side: usize| side.div_ceil(2).next_multiple_of(LEAST_PRODUCT_SIDE);
                let [fewer_rows, fewer_columns] = fit([half(rows), half(columns)]);
                match (fewer_rows < rows, fewer_columns < columns) {
                    _ if !too_large && blocks >= 2 * rayon::current_num_threads() - 1 => break,
                    (true, narrower) if rows >= columns || !narrower => rows = fewer_rows,
                    (_, true) => columns = fewer_columns,
                    _ => break,
                }
            }
            [rows, columns] = fit([evened(domain.rows, rows), evened(domain.columns, columns)]);
        }
        let least_strip = if transposes { turned[0].min(turned[0] * turned[1] / columns) } else { 1 };
        let strip_rows = (strip_points / columns).max(least_strip).clamp(1, rows);

        // Scattered rows may collide, so one thread writes all that could, in order.
        let positions = program.stores.iter().flat_map(|store| store.access.values());
        let scattered = positions.map(|id| spans[id.0]).reduce(Span::join);
        let in_order = scattered.map_or([false; 2], |span| [span != Span::PER_COLUMN, span != Span::PER_ROW]);
        let work = (rows * columns).saturating_mul(1 + depth / MULTIPLY_ADDS_PER_POINT);
        Self { domain, block: [rows, columns], strip_rows, in_order, work, bands: None }
    }

    /// Cuts the rows at the ends of groups too. Returns whether the ends are in order and within the rows.
    pub fn follow_groups(&mut self, ends: impl Iterator<Item = i64>) -> bool {
        let (mut bands, mut start, mut valid) = (Vec::new(), 0, true);
        let groups = ends.enumerate().map(|(group, end)| (end, Some(group)));
        for (wanted, group) in groups.chain([(self.domain.rows as i64, None)]) {
            let end = wanted.clamp(start as i64, self.domain.rows as i64) as usize;
            let length = evened(end - start, self.block[0]);
            bands.extend((0..(end - start).div_ceil(length)).map(|part| (piece(&(start..end), length, part), group)));
            (start, valid) = (end, valid && end as i64 == wanted);
        }
        self.bands = Some(bands);
        valid
    }

    fn counts(&self) -> [usize; 2] {
        let down = self.bands.as_ref().map_or(self.domain.rows.div_ceil(self.block[0]), Vec::len);
        [down, self.domain.columns.div_ceil(self.block[1])]
    }

    fn blocks_per_job(&self) -> usize {
        let counts = self.counts().into_iter().zip(self.in_order);
        let together: usize = counts.map(|(count, in_order)| if in_order { count } else { 1 }).product();
        together * JOB_POINTS.div_ceil(self.work.saturating_mul(together))
    }

    fn blocks(&self) -> usize {
        self.domain.batch.iter().chain(&self.counts()).product()
    }

    pub fn threads(&self) -> usize {
        match self.blocks().div_ceil(self.blocks_per_job()) {
            1 => 1,
            jobs => jobs.min(rayon::current_num_threads()),
        }
    }

    /// The blocks that one thread runs in order, or `None` past the last job.
    pub fn job(&self, job: usize) -> Option<impl Iterator<Item = Block>> {
        let length = self.blocks_per_job();
        let blocks = job * length..self.blocks().min((job + 1) * length);
        let [down, across] = self.counts();
        let block = move |position: usize| {
            let (entry, place) = (position / (down * across), position % (down * across));
            let part = if self.in_order[0] { [place % down, place / down] } else { [place / across, place % across] };
            let along = |axis: usize, extent: usize| piece(&(0..extent), self.block[axis], part[axis]);
            let ((rows, above), group) =
                self.bands.as_ref().map_or_else(|| (along(0, self.domain.rows), None), |bands| bands[part[0]].clone());
            let (columns, before) = along(1, self.domain.columns);
            Block { entry, rows, columns, overlap: [above, before], part, group }
        };
        (!blocks.is_empty()).then(|| blocks.map(block))
    }
}

/// The columns that must stay in one block: every group and swapped pair, or the row if a reduction feeds it.
fn column_unit(program: &Program) -> usize {
    let columns = program.domain.columns;
    let mut unit = if program.reductions_feed_tile() { columns } else { 1 };
    for value in &program.values {
        let width = match &value.op {
            ValueOp::SwapColumns(_, width) => 2 * width,
            ValueOp::Reduce(reduce) => match reduce.over {
                Over::Groups(width) => width,
                _ => continue,
            },
            _ => continue,
        };
        unit = (unit..columns).step_by(unit).find(|multiple| multiple.is_multiple_of(width)).unwrap_or(columns);
    }
    unit
}
