//! Something for each element of a node, and how that broadcasts.

use tile_runtime::graph::{Axis, Over};

/// A batch entry, a row and a column.
pub type Point = [usize; 3];

pub struct Tile<T> {
    pub axes: [Axis; 2],
    /// With all batch axes as one.
    pub extents: Point,
    pub values: Vec<T>,
}

/// The entry of `axis` that covers `position` along `over`.
fn covering(axis: &Axis, over: &Axis, position: usize) -> usize {
    match axis {
        Axis::One => 0,
        Axis::Groups(inner, width) if axis != over => covering(inner, over, position) / width,
        _ => position,
    }
}

/// The same place in the neighbouring block of `width` columns.
pub fn swapped(column: usize, width: usize) -> usize {
    if (column / width).is_multiple_of(2) { column + width } else { column - width }
}

impl<T: Copy> Tile<T> {
    /// A tile of `shape`, in which `element` is given the tile so far and each point in turn.
    pub fn from_fn(shape: &[Axis], named: &[usize], mut element: impl FnMut(&Self, Point) -> T) -> Self {
        let axes = [2, 1].map(|back| shape.len().checked_sub(back).map_or(Axis::One, |at| shape[at].clone()));
        let entries = shape.iter().rev().skip(2).map(|axis| axis.extent(named)).product();
        let extents @ [_, rows, columns] = [entries, axes[0].extent(named), axes[1].extent(named)];
        let mut tile = Self { axes, extents, values: Vec::new() };
        for line in 0..entries * rows {
            for column in 0..columns {
                let value = element(&tile, [line / rows, line % rows, column]);
                tile.values.push(value);
            }
        }
        tile
    }

    /// The element that broadcasts to `point` in a tile with the axes `over`.
    pub fn at(&self, over: &[Axis; 2], [entry, row, column]: Point) -> T {
        self.own(entry, covering(&self.axes[0], &over[0], row), covering(&self.axes[1], &over[1], column))
    }

    /// The element at this row and column of its own, in the batch entry that broadcasts to `entry`. Only outer batch
    /// axes are ever broadcast.
    pub fn own(&self, entry: usize, row: usize, column: usize) -> T {
        self.row(entry, row)[column]
    }

    pub fn row(&self, entry: usize, row: usize) -> &[T] {
        let [entries, rows, columns] = self.extents;
        &self.values[(entry % entries * rows + row) * columns..][..columns]
    }

    /// The elements that a reduction along the outermost batch axis folds into the point of `result`.
    pub fn across<U>(&self, result: &Tile<U>, [entry, row, column]: Point) -> Vec<T> {
        (entry..self.extents[0]).step_by(result.extents[0]).map(|entry| self.own(entry, row, column)).collect()
    }

    /// The elements that a reduction folds into its result at `point`.
    pub fn folded(&self, over: Over, [entry, row, column]: Point) -> Vec<T> {
        match over {
            Over::Rows => (0..self.extents[1]).map(|row| self.own(entry, row, column)).collect(),
            Over::Columns => self.row(entry, row).to_vec(),
            Over::Groups(width) => self.row(entry, row)[column * width..].iter().copied().take(width).collect(),
        }
    }
}
