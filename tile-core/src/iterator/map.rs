//! Thread maps, and their standard derivation.

use crate::layout::{Digits, Holder, Layout};
use crate::violation::{Violation, least, require};

/// One number for each level of a tile. Rows make a group, groups a cluster, and clusters a tile.
#[doc(alias = "OutputTileShape")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each field is named after its level")]
pub struct Levels {
    pub column: u32,
    pub row: u32,
    pub group: u32,
    pub cluster: u32,
    pub tile: u32,
}

/// How the threads of a block cover a tile, one step at a time.
#[doc(alias = "OutputTileThreadMap", alias = "OutputTileOptimalThreadMap")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ThreadMap {
    /// What the block covers in one step.
    pub shape: Levels,
    /// The accesses that a thread makes in one step.
    pub iterations: Levels,
    /// The columns or rows between those accesses.
    pub delta: Levels,
    /// The steps after which each level wraps.
    pub count: Levels,
}

/// The threads that a map is derived for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Threads {
    /// The threads of the block.
    pub count: u32,
    /// The threads of a warp: 32 or 64.
    pub lanes: u32,
    /// The neighbouring elements that a thread moves at once.
    pub elements_per_access: u32,
    /// The size of an element.
    pub element_bytes: u32,
}

impl Levels {
    /// The five numbers, from the column to the tile.
    pub const fn new(column: u32, row: u32, group: u32, cluster: u32, tile: u32) -> Self {
        Self { column, row, group, cluster, tile }
    }

    /// Whether each is from 1 to `most`.
    const fn are_within(&self, most: u32) -> bool {
        let Self { column, row, group, cluster, tile } = *self;
        let none_zero = column > 0 && row > 0 && group > 0 && cluster > 0 && tile > 0;
        none_zero && column <= most && row <= most && group <= most && cluster <= most && tile <= most
    }
}

impl ThreadMap {
    /// The bytes of one row that a warp aims to cover with each access.
    const WARP_ROW_BYTES: u32 = 256;
    /// No block could hold a larger tile, and below it no product of a map's numbers overflows.
    const MAX_ELEMENTS: u32 = 1 << 18;

    /// [`try_standard`](Self::try_standard), for constants.
    ///
    /// # Panics
    /// If there is no such map, which in a constant is a compile error.
    #[track_caller]
    pub const fn standard(shape: Levels, count: Levels, threads: Threads) -> Self {
        Violation::unwrap(Self::try_standard(shape, count, threads))
    }

    /// [`try_tensor_op`](Self::try_tensor_op), for constants.
    ///
    /// # Panics
    /// If there is no such map, which in a constant is a compile error.
    #[track_caller]
    pub const fn tensor_op(block_tile: [u32; 2], warp_tile: [u32; 2], threads: Threads) -> Self {
        Violation::unwrap(Self::try_tensor_op(block_tile, warp_tile, threads))
    }

    /// The standard map for a block whose warps each hold a `warp_tile` of a tensor-core product, 8 rows at a step.
    #[doc(alias = "DefaultThreadMapTensorOp")]
    pub const fn try_tensor_op(block_tile: [u32; 2], warp_tile: [u32; 2], threads: Threads) -> Result<Self, Violation> {
        let ([rows, columns], [warp_rows, warp_columns]) = (block_tile, warp_tile);
        require!(
            warp_rows > 0 && rows.is_multiple_of(warp_rows) && columns.is_multiple_of(warp_columns),
            Iterator,
            "the block tile {}x{} is not a multiple of the warp tile {}x{}",
            rows,
            columns,
            warp_rows,
            warp_columns
        );
        require!(warp_rows % 8 == 0, Iterator, "the warp tile has {} rows; it needs a multiple of 8", warp_rows);
        let steps = warp_rows / 8;
        Self::try_standard(Levels::new(columns, 8, rows / warp_rows, 1, 1), Levels::new(1, steps, 1, 1, steps), threads)
    }

    /// The map that deals warps out to clusters, then to groups, then to rows, and shapes each warp's access to
    /// cover 256 bytes of a row where it can.
    pub const fn try_standard(shape: Levels, count: Levels, threads: Threads) -> Result<Self, Violation> {
        let Threads { count: thread_count, lanes, elements_per_access: vector, element_bytes } = threads;
        if let Err(violation) = Self::check_size(shape, count) {
            return Err(violation);
        }
        require!(lanes == 32 || lanes == 64, Iterator, "a warp has 32 or 64 lanes, not {}", lanes);
        require!(
            thread_count > 0 && thread_count % lanes == 0,
            Iterator,
            "{} threads are not whole warps of {} lanes",
            thread_count,
            lanes
        );
        let access_bytes = vector.saturating_mul(element_bytes);
        require!(
            access_bytes.is_power_of_two() && access_bytes <= Self::WARP_ROW_BYTES,
            Iterator,
            "an access of {} elements of {} bytes is impossible; it must be a power of two, up to {} bytes",
            vector,
            element_bytes,
            Self::WARP_ROW_BYTES
        );

        let group_rows = shape.row * count.row * shape.group;
        let (clusters, cluster_delta, warps) =
            deal(shape.cluster, thread_count / lanes, group_rows * count.group * shape.cluster);
        let (groups, group_delta, warps) = deal(shape.group, warps, group_rows);
        let (rows, aim) = (shape.row / warps, Self::WARP_ROW_BYTES / access_bytes);
        let (width, height) = if shape.row <= warps {
            (lanes, 1)
        } else if lanes / aim > rows {
            (lanes / rows, rows)
        } else {
            let width = least(least(shape.column.div_ceil(vector), lanes), aim);
            (width, least(shape.row, lanes / width))
        };
        require!(
            width * vector <= shape.column,
            Iterator,
            "a warp's access is {} lanes of {} elements wide, but the tile has only {} columns",
            width,
            vector,
            shape.column
        );
        require!(
            width * height == lanes,
            Iterator,
            "a warp's access of {} rows by {} vectors does not fill its {} lanes",
            height,
            width,
            lanes
        );
        let iterations = Levels::new(shape.column / vector / width, rows / height, groups, clusters, 1);
        let map = Self {
            shape,
            iterations,
            delta: Levels::new(width * vector, height, group_delta, cluster_delta, 1),
            count,
        };
        if let Err(violation) = map.check(lanes) {
            return Err(violation);
        }
        require!(
            map.warps() * lanes == thread_count,
            Iterator,
            "{} warps cannot share {} clusters of {} groups of {} rows evenly",
            thread_count / lanes,
            shape.cluster,
            shape.group,
            shape.row
        );
        Ok(map)
    }

    const fn check_size(shape: Levels, count: Levels) -> Result<(), Violation> {
        let rows = shape.row.saturating_mul(shape.group).saturating_mul(shape.cluster);
        let rows = rows.saturating_mul(count.row).saturating_mul(count.group).saturating_mul(count.cluster);
        require!(
            shape.are_within(u32::MAX)
                && count.are_within(u32::MAX)
                && rows.saturating_mul(shape.column) <= Self::MAX_ELEMENTS,
            Iterator,
            "the shape and counts give a tile of {}x{}; none of them may be 0, and a tile has at most {} elements",
            rows,
            shape.column,
            Self::MAX_ELEMENTS
        );
        Ok(())
    }

    /// Checks that warps of `lanes` threads touch each element of the tile exactly once.
    pub const fn check(&self, lanes: u32) -> Result<(), Violation> {
        let Self { shape, iterations, delta, count } = *self;
        if let Err(violation) = Self::check_size(shape, count) {
            return Err(violation);
        }
        require!(
            iterations.are_within(Self::MAX_ELEMENTS),
            Iterator,
            "each thread would make {} column, {} row, {} group and {} cluster iterations; each must be at least 1",
            iterations.column,
            iterations.row,
            iterations.group,
            iterations.cluster
        );
        require!(
            delta.row > 0 && lanes.is_multiple_of(delta.row) && delta.column.is_multiple_of(lanes / delta.row),
            Iterator,
            "{} lanes cannot share an access of {} rows by {} columns evenly",
            lanes,
            delta.row,
            delta.column
        );
        require!(
            iterations.column.saturating_mul(delta.column) == shape.column,
            Iterator,
            "{} iterations of {} columns do not cover the tile's {}",
            iterations.column,
            delta.column,
            shape.column
        );
        require!(
            shape.row.is_multiple_of(iterations.row * delta.row),
            Iterator,
            "a warp's {} iterations of {} rows do not divide a group's {}",
            iterations.row,
            delta.row,
            shape.row
        );
        let group_rows = shape.row * count.row * shape.group;
        let levels = [
            (shape.group, iterations.group, delta.group, group_rows),
            (shape.cluster, iterations.cluster, delta.cluster, group_rows * count.group * shape.cluster),
        ];
        let mut level = 0;
        while level < levels.len() {
            let (parts, iterations, delta, rows) = levels[level];
            require!(
                parts.is_multiple_of(iterations) && (iterations == 1 || delta == rows / iterations),
                Iterator,
                "{} iterations {} rows apart do not cover {} groups or clusters that span {} rows",
                iterations,
                delta,
                parts,
                rows
            );
            level += 1;
        }
        Ok(())
    }

    /// The row and column of a thread's first access in a map that passes [`check`](Self::check).
    #[doc(alias = "initial_offset")]
    pub const fn thread_start(&self, thread: u32, lanes: u32) -> [i64; 2] {
        let Self { shape, iterations, delta, count } = *self;
        let (warp, lane, width) = (thread / lanes, thread % lanes, lanes / delta.row);
        let [along_rows, along_groups, _] = self.warp_grid();
        let group = warp / along_rows % along_groups + warp / along_rows / along_groups * shape.group * count.group;
        let row = group * shape.row * count.row + warp % along_rows * iterations.row * delta.row + lane / width;
        [row as i64, (lane % width * (delta.column / width)) as i64]
    }

    /// The rows and columns that the steps of a tile cover, in a map that passes [`check`](Self::check).
    pub const fn tile(&self) -> [u32; 2] {
        let Self { shape, count, .. } = *self;
        [shape.row * count.row * shape.group * count.group * shape.cluster * count.cluster, shape.column]
    }

    /// The warps of the block, in a map that passes [`check`](Self::check).
    pub const fn warps(&self) -> u32 {
        let [along_rows, along_groups, along_clusters] = self.warp_grid();
        along_rows * along_groups * along_clusters
    }

    /// The warps that share the rows of a group, the groups of a cluster, and the clusters.
    const fn warp_grid(&self) -> [u32; 3] {
        let Self { shape, iterations, delta, .. } = *self;
        [shape.row / (iterations.row * delta.row), shape.group / iterations.group, shape.cluster / iterations.cluster]
    }

    /// Which thread holds each element, over all the steps of a tile.
    pub(crate) fn layout(&self, lanes: u32) -> Layout {
        use Holder::{Lane, Register, Warp};
        let Self { iterations, delta, count, .. } = *self;
        let ([along_rows, along_groups, along_clusters], width) = (self.warp_grid(), lanes / delta.row);
        let rows = Digits::new([
            (delta.row, Lane(width)),
            (iterations.row, Register),
            (along_rows, Warp(1)),
            (count.row, Register),
            (along_groups, Warp(along_rows)),
            (iterations.group * count.group, Register),
            (along_clusters, Warp(along_rows * along_groups)),
            (iterations.cluster * count.cluster, Register),
        ]);
        Layout {
            rows,
            columns: Digits::new([(delta.column / width, Register), (width, Lane(1)), (iterations.column, Register)]),
        }
    }
}

/// Deals `warps` out to the `parts` of a level that spans `rows`. Returns a thread's iterations over the level, the
/// rows between them, and the warps of each part.
const fn deal(parts: u32, warps: u32, rows: u32) -> (u32, u32, u32) {
    if parts > warps { (parts / warps, rows / (parts / warps), 1) } else { (1, 1, warps / parts) }
}
