//! How the tensors of a Hopper epilogue move, and the shared memory that this takes.

use super::tensor_map::MappedTensor;
use crate::epilogue::{Direction, Phases};
use crate::program::{Access, Buffer, Domain, SECTOR_BYTES, Source, Step, VECTOR_BYTES};
use crate::schedule::Pipeline;

/// A warp's share of wgmma's A.
const WARP_LINES: u32 = 16;
/// The widest row of a box: one span of the widest swizzle.
pub const BOX_ROW_BYTES: u32 = 128;
/// Further inputs are read straight from memory, so that some schedule always fits.
pub const MAX_INPUTS: usize = 4;
pub const MAX_VECTORS: usize = 8;
/// The boxes that take as long to read as one step of an input that comes straight from memory.
const DIRECT_ROUNDS: u32 = 8;
/// The same for copying a box out an element at a time.
const COPIED_ROUNDS: u32 = 6;

/// The way that one tensor moves.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// Through a ring of TMA boxes, with the period of its columns if they repeat.
    Boxes(Option<u32>),
    /// An output that goes through the same boxes, but leaves them by ordinary stores.
    CopiedBoxes,
    /// A value for each column, through shared memory.
    Vector,
    Direct,
}

/// The shared memory between the stages and the exchange: output boxes, input boxes, their barriers, then vectors.
#[derive(Clone, Debug)]
pub struct Staging {
    /// The positions of wgmma's B in one step.
    pub width: u32,
    pub swapped: bool,
    /// The warps of all consumers.
    pub warps: u32,
    /// The boxes in each warp's ring for outputs, and in its ring for each input.
    pub output_slots: u32,
    pub input_slots: u32,
    pub tile_columns: u32,
    /// The element size of the widest output, of each input and of each vector.
    pub output: u32,
    inputs: Vec<u32>,
    vectors: Vec<u32>,
    /// The route of each tensor, in the order in which the epilogue asks: its loads, then its stores.
    pub routes: [Vec<Route>; 2],
    /// The period of the first input whose columns repeat.
    pub cycle: Option<u32>,
    /// The matrices that each thread reads straight from memory.
    direct_inputs: u32,
    /// The rounds that the staged outputs take, and whether some leave by ordinary stores.
    output_rounds: u32,
    copies: bool,
    /// Whether the rows of some output's boxes start within sectors.
    pub splits_sectors: bool,
    /// The classes of rows: more than one if tiles are [skewed](super::skew).
    pub classes: u32,
}

impl Staging {
    /// The least staging for steps of `width`, unless they do not divide the tile or some box would be too wide.
    pub fn new(phases: &Phases, swapped: bool, extents: [u32; 2], width: u32) -> Option<Self> {
        if !extents[usize::from(!swapped)].is_multiple_of(width) {
            return None;
        }
        let (tile_columns, domain) = (extents[1], &phases.program.domain);
        let (inputs, vectors, routes) = Default::default();
        let mut staging = Self {
            width,
            swapped,
            warps: 8,
            output_slots: 2,
            input_slots: 2,
            tile_columns,
            output: 0,
            inputs,
            vectors,
            routes,
            cycle: None,
            direct_inputs: 0,
            output_rounds: 0,
            copies: false,
            splits_sectors: false,
            classes: phases.layout.rows.items(),
        };
        for (access, per_row) in phases.transferred_loads() {
            let route = staging.route(access, Direction::Load, per_row, domain);
            staging.routes[0].push(route);
            match route {
                Route::Boxes(cycle) => {
                    staging.inputs.push(access.element.bytes() as u32);
                    staging.cycle = staging.cycle.or(cycle);
                }
                Route::Vector => staging.vectors.push(access.element.bytes() as u32),
                _ => staging.direct_inputs += u32::from(per_row),
            }
        }
        for access in phases.transferred_stores() {
            let route = staging.route(access, Direction::Store, true, domain);
            staging.routes[1].push(route);
            if !matches!(route, Route::Direct) {
                staging.output = staging.output.max(access.element.bytes() as u32);
                staging.output_rounds += match route {
                    Route::CopiedBoxes => 1 + COPIED_ROUNDS / access.vector_width(Source::Column).unwrap_or(1),
                    _ => 1,
                };
                staging.copies |= matches!(route, Route::CopiedBoxes);
                let pitch = access.stride(Source::Row) * staging.classes as usize;
                staging.splits_sectors |= access.aligned_bytes(|_| false, pitch, SECTOR_BYTES) < SECTOR_BYTES;
            }
        }
        (staging.widest_element() * width <= BOX_ROW_BYTES).then_some(staging)
    }

    /// How the next tensor moves.
    fn route(&self, access: &Access, direction: Direction, per_row: bool, domain: &Domain) -> Route {
        if !per_row {
            // With swapped operands a thread has so few columns that it holds them itself.
            let shared = !self.swapped && access.values().next().is_none() && self.vectors.len() < MAX_VECTORS;
            return if shared { Route::Vector } else { Route::Direct };
        }
        if self.classes > 1 {
            return Route::Boxes(None);
        }
        let columns = access.terms.iter().find(|term| term.coordinate.source == Source::Column);
        let cycle = match columns.map(|term| &term.coordinate.steps[..]) {
            Some(&[Step::Cycle(period)]) if period.is_multiple_of(self.box_shape()[1] as usize) => {
                u32::try_from(period).ok()
            }
            _ => None,
        };
        // TMA may write a row's last 16 bytes whole, which only a temporary's padding can take.
        let ends_whole = matches!(access.buffer, Buffer::Temporary(_))
            || (cycle.map_or(domain.columns, |period| period as usize) * access.element.bytes())
                .is_multiple_of(VECTOR_BYTES);
        match (direction, mapped(access, domain, cycle, 1)) {
            (Direction::Load, Some(_)) if self.inputs.len() < MAX_INPUTS => Route::Boxes(cycle),
            (Direction::Store, Some(_)) if ends_whole => Route::Boxes(cycle),
            (Direction::Store, _) if access.is_strided() && access.vector_width(Source::Column).is_some() => {
                Route::CopiedBoxes
            }
            _ => Route::Direct,
        }
    }

    /// The rows and columns of a box.
    pub fn box_shape(&self) -> [u32; 2] {
        if self.swapped { [self.width, WARP_LINES] } else { [WARP_LINES, self.width] }
    }

    pub fn box_bytes(&self, element_bytes: u32) -> u32 {
        WARP_LINES * self.width * element_bytes
    }

    fn widest_element(&self) -> u32 {
        self.inputs.iter().fold(self.output, |widest, &bytes| widest.max(bytes))
    }

    /// How much more than their bytes the outputs cost to write: short rows do, and those that TMA cannot take.
    pub fn store_cost(&self) -> f64 {
        let shortness = f64::from(BOX_ROW_BYTES) / f64::from(self.output.max(1) * self.box_shape()[1]);
        if self.copies { 2.0 * shortness } else { shortness.sqrt() * if self.splits_sectors { 1.5 } else { 1.0 } }
    }

    /// The boxes that each step fills or reads, and at least one.
    pub fn rounds(&self) -> u32 {
        (2 * self.inputs.len() as u32 + DIRECT_ROUNDS * self.direct_inputs + self.output_rounds).max(1)
    }

    pub fn vector_count(&self) -> u32 {
        self.vectors.len() as u32
    }

    /// Where the rings of input `position` start.
    pub fn input_offset(&self, position: usize) -> u32 {
        let inputs = self.input_slots * self.box_bytes(self.inputs[..position].iter().sum());
        self.warps * (self.output_slots * self.box_bytes(self.output) + inputs)
    }

    pub fn barrier_offset(&self, position: usize) -> u32 {
        self.input_offset(self.inputs.len()) + position as u32 * self.warps * self.input_slots * 8
    }

    pub fn vector_offset(&self, position: usize) -> u32 {
        // Each consumer has two buffers.
        self.barrier_offset(self.inputs.len())
            + self.warps / 2 * self.tile_columns * self.vectors[..position].iter().sum::<u32>()
    }

    pub fn bytes(&self) -> u32 {
        self.vector_offset(self.vectors.len())
    }

    /// The registers that a thread needs for these tensors while its accumulators are still all live.
    pub fn registers(&self) -> u32 {
        // Only 16-bit elements stay packed in pairs; a byte takes a whole register.
        let unpacked = |bytes: u32| if bytes == 1 { 4 } else { bytes };
        let inputs = self.inputs.iter().map(|&bytes| self.width / 8 * unpacked(bytes) + 2).sum::<u32>();
        inputs + 2 * self.vectors.len() as u32 + if self.vectors.is_empty() { 0 } else { self.width / 4 }
    }

    /// Deepens the rings, up to four boxes, with `spare` more bytes.
    pub fn deepen(&mut self, spare: u32) {
        let limit = self.bytes() + spare;
        for (input_slots, output_slots) in [(3, 2), (4, 2), (4, 3), (4, 4)] {
            let deeper = Self { input_slots, output_slots, ..self.clone() };
            if deeper.bytes() <= limit {
                *self = deeper;
            }
        }
    }

    /// This, in words for people.
    pub fn describe(&self) -> String {
        let ([rows, columns], vectors, inputs) = (self.box_shape(), self.vectors.len(), self.inputs.len());
        let mut parts = vec![format!("steps of {rows}x{columns} for each warp")];
        parts.extend((vectors > 0).then(|| format!("column vectors in shared memory: {vectors}")));
        parts.extend((inputs > 0).then(|| format!("TMA inputs: {inputs}, {} deep", self.input_slots)));
        parts.extend((self.output > 0).then(|| format!("staged stores {} deep", self.output_slots)));
        parts.extend((self.classes > 1).then(|| format!("skewed, with rows in {} classes", self.classes)));
        parts.join("; ")
    }
}

/// A matrix of the epilogue whose columns may repeat every `cycle` and whose rows are in `classes`, if TMA can address it.
pub fn mapped(access: &Access, domain: &Domain, cycle: Option<u32>, classes: u32) -> Option<MappedTensor> {
    if classes > 1 {
        return MappedTensor::joined_classes(access, domain, classes as usize);
    }
    let (mut plain, mut batch) = (access.clone(), domain.batch.clone());
    for coordinate in plain.terms.iter_mut().map(|term| &mut term.coordinate) {
        if coordinate.source == Source::Column && cycle.is_some() {
            coordinate.steps.retain(|&step| Some(step) != cycle.map(|period| Step::Cycle(period as usize)));
        } else if coordinate.source == Source::DepthPart {
            // Work items count the parts of K as a last batch dimension, and never go past them.
            coordinate.source = Source::Batch(batch.len());
            batch.push(Pipeline::MAX_SPLITS as usize);
        }
    }
    let columns = cycle.map_or(domain.columns, |period| period as usize);
    MappedTensor::new(&plain, (Source::Column, columns), (Source::Row, domain.rows), &batch)
}
