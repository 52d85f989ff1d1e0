//! Axes as run-time values.

/// One axis of a tile or a parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    /// An extent of 1 that broadcasts.
    One,
    /// A fixed extent.
    Const(usize),
    /// A run-time extent: the position of its name in [`Graph::axis_names`](super::Graph::axis_names).
    Named(usize),
    /// One entry for each run of this many entries of another axis, over which it broadcasts.
    Groups(Box<Axis>, usize),
}

impl Axis {
    /// This axis's extent, given those of the named axes.
    pub fn extent(&self, named: &[usize]) -> usize {
        match self {
            Self::One => 1,
            Self::Const(extent) => *extent,
            Self::Named(position) => named[*position],
            Self::Groups(axis, width) => axis.extent(named).div_ceil(*width),
        }
    }

    /// Whether this axis has one entry for each run of `other`'s.
    pub fn broadcasts_to(&self, other: &Self) -> bool {
        self == other || *self == Self::One || matches!(self, Self::Groups(axis, _) if axis.broadcasts_to(other))
    }

    /// Whether the extent is the same in every call.
    pub fn is_fixed(&self) -> bool {
        match self {
            Self::One | Self::Const(_) => true,
            Self::Named(_) => false,
            Self::Groups(axis, _) => axis.is_fixed(),
        }
    }

    /// This axis as the user wrote it.
    pub fn spelled(&self, names: &[String]) -> String {
        match self {
            Self::One => "One".into(),
            Self::Const(extent) => format!("Const<{extent}>"),
            Self::Named(position) => names[*position].clone(),
            Self::Groups(axis, width) => format!("Groups<{}, {width}>", axis.spelled(names)),
        }
    }
}

/// The shape of a parameter's tile: a vector is a row.
pub(crate) fn as_tile(axes: &[Axis]) -> Vec<Axis> {
    (axes.len()..2).map(|_| Axis::One).chain(axes.iter().cloned()).collect()
}

/// The batch items, then those of the rows and of the columns.
pub(crate) fn split<T>(items: &[T]) -> (&[T], &T, &T) {
    let [batch @ .., rows, columns] = items else { unreachable!("every tile has rows and columns") };
    (batch, rows, columns)
}
