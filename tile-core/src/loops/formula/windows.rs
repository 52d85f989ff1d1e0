//! What a main loop stages for an operand that it computes: a *window* of each tensor that the formulas load.

use super::decoder::Decoder;
use super::paired::Entries;
use crate::program::{Access, Coordinate, Grain, Program, Source, Step, VECTOR_BYTES};

/// The widest swizzle, and the bytes after which its pattern repeats.
const PANEL_BYTES: u32 = 128;
const PATTERN_BYTES: u32 = 8 * PANEL_BYTES;

/// The operands of one side, for one shape of stage.
#[derive(Clone, Debug)]
pub struct ComputedTile {
    pub windows: Vec<Window>,
    /// The shared memory of a stage's windows.
    pub bytes: u32,
    /// The issue slots of one element.
    pub slots: f64,
    /// The entries of the table of pairs that all parts share, if they do.
    pub table: Option<Entries>,
}

/// What the formulas of one side need, whatever the tile.
pub struct Formulas<'a> {
    program: &'a Program,
    side: usize,
    decoders: Vec<Decoder<'a>>,
}

/// What a stage holds of one tensor.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The part of the side that loads it, and which of that formula's loads it is.
    pub part: usize,
    pub load: usize,
    /// The operand's lines, and its elements of K, that share each of the tensor's.
    pub runs: [Grain; 2],
    /// The tensor's elements along each of those.
    pub extents: [u32; 2],
    pub element_bytes: u32,
    pub k_major: bool,
    /// The elements of its widest load.
    pub width: u32,
    /// Whether it is whole swizzle patterns of aligned vectors, as TMA's boxes are.
    pub has_boxes: bool,
    pub offset: u32,
}

impl<'a> Formulas<'a> {
    /// For a main loop that has `room` for a table of pairs, or not.
    pub fn new(program: &'a Program, side: usize, parts: u32, room: bool) -> Self {
        let decoders =
            |room| program.formulas_of(side).take(parts as usize).map(move |formula| Decoder::new(formula, room));
        let shared: Vec<_> = decoders(room).collect();
        let agree = shared.iter().all(|decoder| decoder.pair_entries() == shared[0].pair_entries());
        Self { program, side, decoders: if agree { shared } else { decoders(false).collect() } }
    }

    /// For stages of so many lines of each part, and so much of K. Both are powers of two.
    pub fn tile(&self, stage: [u32; 2]) -> ComputedTile {
        let mut tile =
            ComputedTile { windows: Vec::new(), bytes: 0, slots: 0.0, table: self.decoders[0].pair_entries() };
        let window = |access: &Access| Window::new(self.program, self.side, access, stage);
        for (part, (formula, decoder)) in self.program.formulas_of(self.side).zip(&self.decoders).enumerate() {
            let windows =
                formula.loads().enumerate().filter_map(|(load, access)| Some(Window { part, load, ..window(access)? }));
            tile.windows.extend(windows);
            tile.slots += decoder.slots(|access| window(access).is_some()) / self.decoders.len() as f64;
        }
        // The largest come first, so that each starts at a multiple of its size, or of a pattern.
        tile.windows.sort_by_key(|window| std::cmp::Reverse(window.bytes()));
        for window in &mut tile.windows {
            window.offset = tile.bytes;
            tile.bytes += window.bytes().next_multiple_of(PANEL_BYTES);
        }
        tile.bytes = tile.bytes.max(1).next_multiple_of(PATTERN_BYTES);
        tile
    }
}

impl ComputedTile {
    /// The shared memory of the table: a word for each byte, in each bank.
    pub fn table_bytes(&self) -> u32 {
        self.table.map_or(0, |_| 256 * PANEL_BYTES)
    }
}

impl Window {
    /// The window of a load, unless it is gathered or rearranged, or its runs straddle stages.
    fn new(program: &Program, side: usize, load: &Access, stage: [u32; 2]) -> Option<Self> {
        let is_regular = |at: &Coordinate| match at.source {
            Source::Value(_) => false,
            Source::Batch(_) | Source::Group => at.steps.is_empty(),
            _ => at.steps.iter().all(|step| matches!(step, Step::Divide(_))),
        };
        let runs = load.operand_grains();
        let extent = |axis: usize| match (runs[axis], stage[axis] as usize) {
            (Grain::Run(run), whole) if whole.is_multiple_of(run) => Some((whole / run) as u32),
            (Grain::Run(run), whole) => (run.is_multiple_of(whole) && run <= i32::MAX as usize).then_some(1),
            (Grain::Whole, _) => Some(1),
        };
        // The tiles of a group start at any row.
        let starts_anywhere = side == 0 && program.groups.is_some();
        if !load.terms.iter().all(|term| is_regular(&term.coordinate))
            || runs == [Grain::Whole; 2]
            || starts_anywhere && matches!(runs[0], Grain::Run(2..))
        {
            return None;
        }
        let (lines, plain) = ([Source::Row, Source::Column][side], without_steps(load));
        let k_major = plain.stride(Source::Depth) == 1 || plain.stride(lines) != 1;
        let (extents, element_bytes) = ([extent(0)?, extent(1)?], load.element.bytes() as u32);
        let ([inner, outer], along) =
            if k_major { ([extents[1], extents[0]], Source::Depth) } else { (extents, lines) };
        let width = plain.vector_width(along).filter(|_| k_major || !starts_anywhere).unwrap_or(1).min(inner);
        let has_boxes = width * element_bytes == VECTOR_BYTES as u32 && outer >= 8;
        Some(Self { part: 0, load: 0, runs, extents, element_bytes, k_major, width, has_boxes, offset: 0 })
    }

    /// Its load, in the class that it was made for or in a program of that class.
    pub fn access<'a>(&self, program: &'a Program, side: usize) -> &'a Access {
        let formula = program.formulas_of(side).nth(self.part);
        formula.and_then(|formula| formula.loads().nth(self.load)).expect("the window was made for this class")
    }

    /// The pieces, each one widest load, that each of so many threads copies.
    pub fn pieces(&self, threads: u32) -> u32 {
        (self.bytes() / (self.width * self.element_bytes)).div_ceil(threads)
    }

    /// The words that hold those.
    pub fn words(&self, threads: u32) -> u32 {
        self.pieces(threads) * (self.width * self.element_bytes).div_ceil(4)
    }

    /// Turns what belongs to the lines and to K into what belongs to the inner dimension and to the outer.
    pub fn oriented<T: Copy>(&self, [lines, depth]: [T; 2]) -> [T; 2] {
        if self.k_major { [depth, lines] } else { [lines, depth] }
    }

    pub fn bytes(&self) -> u32 {
        self.extents[0] * self.extents[1] * self.element_bytes
    }

    /// The bytes of an inner run that lie together.
    pub fn panel_bytes(&self) -> u32 {
        (self.oriented(self.extents)[0] * self.element_bytes).min(PANEL_BYTES)
    }
}

/// A load addressed by its tensor's own positions.
pub fn without_steps(load: &Access) -> Access {
    let mut plain = load.clone();
    plain.terms.iter_mut().for_each(|term| term.coordinate.steps.clear());
    plain
}
