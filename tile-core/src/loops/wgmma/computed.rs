//! What Hopper's loop stages for an operand that it computes: a *window* of each tensor that the formulas load.

use super::tensor_map::MappedTensor;
use crate::loops::formula::{Decoder, Entries};
use crate::program::{Access, Coordinate, Grain, Program, Source, Step, VECTOR_BYTES};

/// The widest swizzle, and the bytes after which its pattern repeats.
const PANEL_BYTES: u32 = 128;
const PATTERN_BYTES: u32 = 8 * PANEL_BYTES;
/// The words that a lane of a copying warp loads before it stores any; `BATCH_WORDS` of `device/pipeline/window.cuh`.
const BATCH_WORDS: u32 = 8;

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
    /// The elements of one load, if warps copy it because TMA cannot.
    pub copied: Option<u32>,
    pub offset: u32,
}

impl<'a> Formulas<'a> {
    pub fn new(program: &'a Program, side: usize, parts: u32) -> Self {
        let decoders =
            |room| program.formulas_of(side).take(parts as usize).map(move |formula| Decoder::new(formula, room));
        let shared: Vec<_> = decoders(true).collect();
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
            // Four lanes divide each run of K.
            tile.slots += decoder.slots(0.25, |access| window(access).is_some()) / self.decoders.len() as f64;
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

    pub fn copies(&self) -> bool {
        self.windows.iter().any(|window| window.copied.is_some())
    }

    /// The loads that a copying warp waits for in turn, for one stage.
    pub fn copy_rounds(&self) -> u32 {
        let rounds = |window: &Window| {
            let vector = window.copied? * window.element_bytes;
            Some((window.bytes() / vector * vector.div_ceil(4)).div_ceil(32 * BATCH_WORDS) - 1)
        };
        self.windows.iter().filter_map(rounds).reduce(|a, b| a + b).map_or(0, |later| later + 1)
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
        let runs = [load.line_grain(), load.depth_grain()];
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
        let mut window = Self { part: 0, load: 0, runs, extents, element_bytes, k_major, copied: None, offset: 0 };

        let ([inner, outer], is_in_step) = (window.oriented(extents), k_major || !starts_anywhere);
        let has_whole_patterns = inner * element_bytes >= VECTOR_BYTES as u32 && outer >= 8;
        if !(is_in_step && has_whole_patterns && window.mapped(program, load, side, [2, 2]).is_some()) {
            let width = plain.vector_width(window.oriented([lines, Source::Depth])[0]).filter(|_| is_in_step);
            window.copied = Some(width.unwrap_or(1).min(inner));
        }
        Some(window)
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

    /// Its tensor as TMA sees it, given its extents along the lines and along K.
    pub fn mapped(
        &self,
        program: &Program,
        load: &Access,
        side: usize,
        [lines, depth]: [usize; 2],
    ) -> Option<MappedTensor> {
        let [inner, outer] = self.oriented([([Source::Row, Source::Column][side], lines), (Source::Depth, depth)]);
        let mut mapped = MappedTensor::of_operand(program, &without_steps(load), inner, outer)?;
        mapped.map.rounds_to_tf32 = false;
        Some(mapped)
    }
}

/// A load addressed by its tensor's own positions.
fn without_steps(load: &Access) -> Access {
    let mut plain = load.clone();
    plain.terms.iter_mut().for_each(|term| term.coordinate.steps.clear());
    plain
}
