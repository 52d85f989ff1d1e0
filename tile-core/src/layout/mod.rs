//! Which thread holds which element of a tile.
//!
//! A position along an axis is written in mixed radix, and each digit says what tells its values apart: a register,
//! a lane, a warp or a block of a cluster. So every thread holds a grid of elements, its fragment, whose rows are
//! numbered `i` and whose columns are numbered `j`, both in ascending order of position.

/// How a tile is spread over the threads that hold it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub rows: Digits,
    pub columns: Digits,
}

/// The digits of a position along one axis, least significant first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Digits(Vec<(u32, Holder)>);

/// What tells the values of a digit apart. A digit with place `p` is `id / p % extent` of its holder's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    Register,
    /// The extent and the place are powers of two.
    Lane(u32),
    Warp(u32),
    Block(u32),
    /// Work items whose tiles interleave. An item's first position includes this digit.
    Item,
}

impl Layout {
    /// The elements of one thread's fragment.
    pub fn registers(&self) -> u32 {
        self.rows.registers() * self.columns.registers()
    }

    /// The threads of one block.
    pub fn threads(&self) -> u32 {
        self.rows.threads() * self.columns.threads()
    }
}

impl Digits {
    /// Digits from their extents and holders, least significant first.
    pub fn new(digits: impl IntoIterator<Item = (u32, Holder)>) -> Self {
        Self(digits.into_iter().filter(|&(extent, _)| extent > 1).collect())
    }

    /// Each digit's stride along the axis, extent and holder.
    pub fn strided(&self) -> impl Iterator<Item = (u32, u32, Holder)> + '_ {
        self.0
            .iter()
            .scan(1, |stride, &(extent, holder)| Some((std::mem::replace(stride, *stride * extent), extent, holder)))
    }

    /// The positions that the digits span.
    pub fn extent(&self) -> u32 {
        self.count(|_| true)
    }

    /// The positions that one thread holds.
    pub fn registers(&self) -> u32 {
        self.count(|holder| holder == Holder::Register)
    }

    /// The neighbouring positions that one thread holds.
    pub fn adjacent(&self) -> u32 {
        self.strided().next().filter(|digit| digit.2 == Holder::Register).map_or(1, |digit| digit.1)
    }

    /// The lanes of one warp that hold different positions.
    pub fn lanes(&self) -> u32 {
        self.count(|holder| matches!(holder, Holder::Lane(_)))
    }

    /// The warps, in all blocks, that hold different positions.
    pub fn warps(&self) -> u32 {
        self.count(|holder| matches!(holder, Holder::Warp(_) | Holder::Block(_)))
    }

    /// The blocks that hold different positions.
    pub fn blocks(&self) -> u32 {
        self.count(|holder| matches!(holder, Holder::Block(_)))
    }

    /// The work items that hold different positions.
    pub fn items(&self) -> u32 {
        self.count(|holder| holder == Holder::Item)
    }

    fn count(&self, counts: impl Fn(Holder) -> bool) -> u32 {
        self.0.iter().filter(|&&(_, holder)| counts(holder)).map(|&(extent, _)| extent).product()
    }

    /// The bits of a lane's id that these digits use.
    pub fn lane_mask(&self) -> u32 {
        let bits =
            |&(extent, holder): &(u32, Holder)| if let Holder::Lane(place) = holder { (extent - 1) * place } else { 0 };
        self.0.iter().map(bits).sum()
    }

    /// The digits of a position within an aligned run of `width`, if such runs follow the digits' boundaries.
    pub fn within(&self, width: usize) -> Option<Self> {
        let mut left = u32::try_from(width).ok()?;
        let mut digits = Vec::new();
        for &(extent, holder) in &self.0 {
            let taken = extent.min(left);
            if taken == 0 || !extent.is_multiple_of(taken) || !left.is_multiple_of(taken) {
                return None;
            }
            digits.push((taken, holder));
            left /= taken;
        }
        (left == 1).then(|| Self::new(digits))
    }

    /// The device expression for a thread's first position.
    pub fn thread_position(&self) -> String {
        sum(self.strided().filter_map(|(stride, extent, holder)| Some(scaled(holder.digit(extent)?, stride))))
    }

    /// The device expression for how far a thread's position `index` is from its first.
    pub fn register_offset(&self, index: &str) -> String {
        let mut place = 1;
        sum(self.strided().filter(|&(_, _, holder)| holder == Holder::Register).map(|(stride, extent, _)| {
            let term = scaled(digit(index, place, extent), stride);
            place *= extent;
            term
        }))
    }

    /// The device expression that numbers the [`warps`](Self::warps) from 0.
    pub fn warp_number(&self) -> String {
        self.number(|holder| matches!(holder, Holder::Warp(_) | Holder::Block(_)))
    }

    /// The threads of one block that hold different positions.
    pub fn threads(&self) -> u32 {
        self.count(Holder::is_thread)
    }

    /// The device expression that numbers those from 0.
    pub fn thread_number(&self) -> String {
        self.number(Holder::is_thread)
    }

    /// The device expression that numbers the holders which `counts` picks.
    pub fn number(&self, counts: impl Fn(Holder) -> bool) -> String {
        let mut place = 1;
        sum(self.0.iter().filter(|&&(_, holder)| counts(holder)).filter_map(|&(extent, holder)| {
            let term = scaled(holder.digit(extent)?, place);
            place *= extent;
            Some(term)
        }))
    }
}

impl Holder {
    fn is_thread(self) -> bool {
        matches!(self, Self::Lane(_) | Self::Warp(_))
    }

    fn digit(self, extent: u32) -> Option<String> {
        match self {
            Self::Register | Self::Item => None,
            Self::Lane(place) => Some(digit("block.lane", place, extent)),
            Self::Warp(place) => Some(digit("block.warp", place, extent)),
            Self::Block(place) => Some(digit("block.rank", place, extent)),
        }
    }
}

fn digit(id: &str, place: u32, extent: u32) -> String {
    if place == 1 { format!("{id} % {extent}") } else { format!("{id} / {place} % {extent}") }
}

fn scaled(term: String, factor: u32) -> String {
    if factor == 1 { term } else { format!("{term} * {factor}") }
}

/// The device expression for a sum of terms.
pub fn sum(terms: impl IntoIterator<Item = String>) -> String {
    terms.into_iter().reduce(|sum, term| format!("{sum} + {term}")).unwrap_or_else(|| "0".into())
}
