//! The walk of one thread, on the host.

use std::ops::AddAssign;

use super::{Params, ThreadMap};

/// One thread's place in a walk over a row-major tensor. It yields addresses and touches no memory.
#[doc(alias = "OutputTileIterator")]
#[derive(Clone, Debug)]
pub struct PredicatedTileIterator {
    map: ThreadMap,
    params: Params,
    element_bytes: i64,
    extent: [i64; 2],
    start: [i64; 2],
    byte_offset: i64,
    steps: u64,
}

/// One access of a thread: a run of elements in one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileAccess {
    /// The row.
    pub row: i64,
    /// The first column.
    pub column: i64,
    /// The distance of the first element from the tensor's.
    pub byte_offset: i64,
    /// How many elements from here on are in the tensor's row. The access is skipped if there are none, and is split
    /// if there are fewer than it is wide.
    pub elements_inside: i64,
}

impl PredicatedTileIterator {
    /// An iterator over a tensor of `extent` rows and columns, at the row and column `start`: a block's origin plus
    /// [`ThreadMap::thread_start`].
    pub const fn new(map: &ThreadMap, params: Params, element_bytes: u32, extent: [i64; 2], start: [i64; 2]) -> Self {
        let element_bytes = element_bytes as i64;
        let byte_offset = start[0].wrapping_mul(params.stride).wrapping_add(start[1].wrapping_mul(element_bytes));
        Self { map: *map, params, element_bytes, extent, start, byte_offset, steps: 0 }
    }

    /// The accesses of this step, in the order of the fragment: by cluster, group, row and column.
    pub fn accesses(&self) -> impl Iterator<Item = TileAccess> + '_ {
        let ThreadMap { iterations, delta, .. } = self.map;
        let groups = (0..iterations.cluster).flat_map(move |_| 0..iterations.group);
        let lines = groups.flat_map(move |group| (0..iterations.row).map(move |row| (group, row)));
        let increment =
            move |params: &Params, (group, row)| match (group + 1 < iterations.group, row + 1 < iterations.row) {
                (_, true) => params.increment_row,
                (true, false) => params.increment_group,
                (false, false) => params.increment_cluster,
            };
        let in_rows = Params::new(&self.map, 1);
        let places = lines.scan((self.start[0], self.byte_offset), move |place, line| {
            let next =
                (place.0.wrapping_add(increment(&in_rows, line)), place.1.wrapping_add(increment(&self.params, line)));
            Some(std::mem::replace(place, next))
        });
        places.flat_map(move |(row, byte_offset)| {
            (0..iterations.column).map(move |iteration| {
                let across = i64::from(iteration).wrapping_mul(delta.column.into());
                let column = self.start[1].wrapping_add(across);
                let elements_inside =
                    if row < self.extent[0] { self.extent[1].saturating_sub(column).max(0) } else { 0 };
                let byte_offset = byte_offset.wrapping_add(across.wrapping_mul(self.element_bytes));
                TileAccess { row, column, byte_offset, elements_inside }
            })
        })
    }

    /// Moves to the next step. A tile takes `count.tile` of them.
    #[doc(alias = "operator++")]
    pub const fn advance(&mut self) {
        self.steps += 1;
        self.start[0] = self.start[0].wrapping_add(self.last_advance(&Params::new(&self.map, 1)));
        self.byte_offset = self.byte_offset.wrapping_add(self.last_advance(&self.params));
    }

    /// The distance that the latest step covered: an odometer whose wheels are the counts.
    const fn last_advance(&self, params: &Params) -> i64 {
        let count = self.map.count;
        let wheels = [
            (count.row, params.advance_group),
            (count.group, params.advance_cluster),
            (count.cluster, params.advance_tile),
        ];
        let (mut distance, mut turns, mut level) = (params.advance_row, self.steps, 0);
        while level < wheels.len() && turns.is_multiple_of(wheels[level].0 as u64) {
            distance = distance.wrapping_add(wheels[level].1);
            turns /= wheels[level].0 as u64;
            level += 1;
        }
        distance
    }
}

impl AddAssign<u32> for PredicatedTileIterator {
    fn add_assign(&mut self, steps: u32) {
        (0..steps).for_each(|_| self.advance());
    }
}
