//! The tile scheduler: the ways in which a persistent grid can divide one call's tiles among its clusters.

use smallvec::{SmallVec, smallvec};

use super::candidate::{Candidate, Search, Wgmma};
use crate::emit::Work;
use crate::epilogue::Coverage;
use crate::loops::interface::{Orders, Works};
use crate::loops::reductions::LONGEST_WALK;
use crate::loops::sizes::Sizes;

/// The part of L2 that a band of one operand can count on while the other streams past.
const BAND_BYTES: usize = 12 << 20;
/// With more columns than this for each SM, some tile fills the card without splitting K.
const MOST_SPLIT_COLUMNS: usize = 128;

/// A schedule, and the sizes of one call.
pub struct Scheduler<'a> {
    pub search: &'a Search,
    pub candidate: &'a Candidate,
    pub cluster: [u32; 2],
    pub sizes: &'a Sizes,
    /// The stages that all of K takes.
    pub stages: usize,
    /// The cost model's coefficients.
    pub c: &'a [f64],
}

impl Work {
    /// The most tiles that one block takes.
    pub(super) fn block_tiles(&self) -> usize {
        self.waves() * self.walk
    }

    /// The most stages that one block loads.
    pub(super) fn block_stages(&self) -> usize {
        self.block_tiles() * self.stages
    }

    /// The items along rows and along columns, of one batch entry, that run at the same time.
    pub(super) fn together(&self) -> [f64; 2] {
        let running = self.clusters.min(self.grid[0].saturating_mul(self.grid[1])) as f64;
        let along = (running / self.band as f64).clamp(1.0, self.grid[1 - self.banded_axis] as f64);
        if self.banded_axis == 0 { [running / along, along] } else { [along, running / along] }
    }
}

impl<'a> Scheduler<'a> {
    pub fn new(variant: &'a Wgmma, sizes: &'a Sizes, c: &'a [f64]) -> Self {
        let Wgmma { search, candidate, cluster } = variant;
        let stages = sizes.depths.iter().map(|&depth| search.operands.stages(depth)).sum();
        Self { search, candidate, cluster: *cluster, sizes, stages, c }
    }

    pub fn blocks(&self) -> usize {
        (self.cluster[0] * self.cluster[1]) as usize
    }

    fn resident(&self) -> usize {
        self.search.card.limits.resident_clusters[self.blocks() - 1] as usize
    }

    /// Whether the sizes suit the schedule at all.
    pub fn is_possible(&self) -> bool {
        let (search, sizes) = (self.search, self.sizes);
        let is_narrow = sizes.entries.saturating_mul(sizes.columns) <= MOST_SPLIT_COLUMNS * search.card.sms();
        sizes.rows >= search.operands.classes() && search.splits.is_none_or(|splits| splits.is_pinned() || is_narrow)
    }

    /// The divisions that are worth comparing, each in an order that is never bad: bands as wide as the running
    /// clusters are long.
    pub fn divisions(&self) -> Works {
        if !self.is_possible() {
            return SmallVec::new();
        }
        let (search, whole) = (self.search, self.work(1, self.stages));
        if let Some(splits) = search.splits {
            let together = search.operands.stages_together();
            let each = splits.part_stages(self.sizes, self.stages, self.resident() / whole.clusters);
            let each =
                each.into_iter().map(|stages| stages.next_multiple_of(together)).filter(|&stages| stages < self.stages);
            each.map(|stages| self.work(1, stages)).collect()
        } else if whole.walks {
            // Few parts matter one by one; beyond those, short walks do.
            let tiles = whole.parts[1];
            let lengths = [1, 2, 3, 4, 6, 8, 12, 16].map(|n| [tiles.div_ceil(n).min(LONGEST_WALK), n.min(tiles)]);
            let mut walks: [usize; 16] = std::array::from_fn(|n| lengths[n / 2][n % 2]);
            walks.sort_unstable();
            // Those that spread the tiles most evenly, over an even number of items for two consumers.
            let row_items = whole.items / whole.grid[1];
            let with_span = |equal: &[usize]| {
                let (walk, parts) = (equal[0], tiles.div_ceil(equal[0]));
                let waves =
                    row_items.saturating_mul(parts.div_ceil(self.cluster[1] as usize)).div_ceil(self.resident());
                (waves.next_multiple_of(if walk > 1 { 2 } else { 1 }).saturating_mul(walk), parts, walk)
            };
            let mut walks: SmallVec<[_; 16]> = walks.chunk_by(usize::eq).map(with_span).collect();
            // Padding changes the source, so parts of a row have none unless single tiles do.
            let pads = |walk: usize| !tiles.is_multiple_of(walk * self.cluster[1] as usize);
            walks.retain(|&mut (.., walk)| whole.pads_columns || walk == tiles || !pads(walk));
            walks.sort_unstable();
            let walks = walks.into_iter().map(|(.., walk)| walk);
            // Whole rows need no second launch, and single tiles read their rows all at the same time.
            let wanted = walks.enumerate().filter(|&(rank, walk)| rank < 2 || walk == 1 || walk == tiles);
            wanted.map(|(_, walk)| self.work(walk, self.stages)).collect()
        } else {
            smallvec![whole]
        }
    }

    fn work(&self, walk: usize, stages: usize) -> Work {
        let (sizes, operands) = (self.sizes, &self.search.operands);
        let ([down, across], extents) = (self.cluster.map(|n| n as usize), self.candidate.extents.map(|n| n as usize));
        let (splits, covered) = (self.stages.div_ceil(stages), operands.class_extents([sizes.rows, sizes.columns]));
        let parts = [covered[0].div_ceil(extents[0]), covered[1].div_ceil(extents[1] * walk)];
        // A group wastes half an item on average, but may give one of its own to each of its rows.
        let groups = sizes.groups.min(sizes.rows);
        let grid = [(parts[0].div_ceil(down) + groups / 2).max(groups) * operands.classes(), parts[1].div_ceil(across)];
        let items = [sizes.entries, grid[0], grid[1]].into_iter().fold(splits, usize::saturating_mul);
        let clusters = items.min(self.resident());
        Work {
            walks: self.search.reductions.coverage() == Coverage::Walk,
            walk,
            pads_columns: grid[1] * walk * across * extents[1] > sizes.columns,
            splits,
            stages,
            parts,
            grid,
            items,
            band: clusters.isqrt().min(grid[0]),
            clusters,
            ..Work::default()
        }
    }

    /// The bytes of each whole operand of one batch entry, over some stages of K.
    pub fn operand_bytes(&self, stages: usize) -> [f64; 2] {
        let (bytes, extents) = (self.candidate.schedule.operand_bytes(), self.candidate.extents);
        let whole = |side: usize, lines: usize| lines as f64 * f64::from(bytes[side] / extents[side]) * stages as f64;
        [whole(0, self.sizes.rows), whole(1, self.sizes.columns)]
    }

    /// The bytes of each operand that one item reads.
    fn item_bytes(&self, work: &Work) -> [f64; 2] {
        let [left, right] = self.candidate.schedule.operand_bytes().map(f64::from);
        let [down, across] = self.cluster.map(|blocks| f64::from(blocks) * work.stages as f64);
        [left * down, right * across * work.walk as f64]
    }

    /// The raster orders that are worth comparing, each as its banded axis and its band. Wide bands fetch least from
    /// device memory, and narrow ones from L2.
    pub fn orders(&self, work: &Work) -> Orders {
        if self.sizes.groups > 0 {
            // The device goes down each group's rows.
            return smallvec![(0, work.grid[0].div_ceil(self.sizes.groups).min(16))];
        }
        if let Some((axis, band)) = self.search.pipeline.band {
            return smallvec![(axis, (band as usize).clamp(1, work.grid[axis]))];
        }
        let item = self.item_bytes(work);
        let orders = [0, 1].map(|axis| {
            let square = (work.clusters as f64 * item[1 - axis] / item[axis]).sqrt().round() as usize;
            let (wide, narrow) = (square.max(BAND_BYTES / item[axis] as usize), if self.blocks() == 1 { 4 } else { 1 });
            let even = |band: usize| work.grid[axis].div_ceil(work.grid[axis].div_ceil(band.max(1)));
            // One band over everything is the same as bands of one along the other axis, which also turn back at the end.
            [wide, square / 2, narrow]
                .map(even)
                .map(|band| if band == work.grid[axis] { (1 - axis, 1) } else { (axis, band) })
        });
        let mut orders: SmallVec<_> = orders.into_iter().flatten().collect();
        orders.sort_unstable();
        orders.dedup();
        orders
    }
}
