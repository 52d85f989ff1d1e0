//! Lists the schedules that can run a program.

use super::instruction::Choice;
use super::operands::{Operands, WORD_BYTES};
use crate::epilogue::{Coverage, Phases};
use crate::layout::{Digits, Holder, Layout};
use crate::loops::epilogue_cost::EpilogueCost;
use crate::loops::formula::{ComputedTile, Formulas};
use crate::loops::interface::Request;
use crate::loops::scales;
use crate::loops::split_k::Splits;
use crate::program::{Access, Program, Source, VECTOR_BYTES};
use crate::schedule::Violation;
use crate::schedule::multistage::{MAX_DEPTH, MAX_EXTENT, MAX_WARPS, Schedule};
use crate::target::{Card, Instruction, Xdlops};

/// The registers that hold a thread's addresses, counters and predicates.
const BOOKKEEPING_REGISTERS: u32 = 48;
/// The most registers that any thread can count on.
const THREAD_REGISTERS: u32 = 255;
/// The shared memory that NVIDIA's driver keeps for each block, beyond what the block may use.
const RESERVED_BYTES: u32 = 1024;
/// The registers that `mma.sync` takes where it converts FP8 to f16 first.
const CONVERSION_REGISTERS: u32 = 64;
/// The largest extent of a tile that need not hold whole rows.
const LARGEST_EXTENT: u32 = 256;
/// More blocks than this on an SM hide no more latency, and would only be short of registers.
const ENOUGH_BLOCKS: u32 = 4;

/// A valid schedule, with all that follows from it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub schedule: Schedule,
    pub layout: Layout,
    pub computed: Option<ComputedTile>,
    /// The shared memory through which reductions are combined.
    pub exchange_bytes: u32,
    /// The blocks that fit on one SM.
    pub resident_blocks: u32,
    /// Whether a thread is likely to run out of registers.
    pub spills: bool,
}

impl Candidate {
    /// The rows and columns of the domain in one tile.
    pub fn extents(&self) -> [u32; 2] {
        [self.layout.rows.extent(), self.layout.columns.extent()]
    }

    pub fn shared_bytes(&self) -> u32 {
        self.exchange_bytes.max(self.schedule.stages * self.schedule.stage_bytes())
    }

    /// The rows and columns of a fragment that the epilogue works on at once.
    pub fn step(&self) -> [u32; 2] {
        step(&self.layout)
    }
}

fn step(layout: &Layout) -> [u32; 2] {
    let up_to = |digits: &Digits, most: u32| 1 << (digits.registers() | most).trailing_zeros();
    let columns = up_to(&layout.columns, 8);
    [up_to(&layout.rows, 16 / columns), columns]
}

/// What all the schedules of one class share.
pub struct Setting {
    pub choice: Choice,
    pub operands: Operands,
    /// The bytes to which the lines of each side are aligned.
    pub alignments: [usize; 2],
    pub computed: Option<Computed>,
    pub epilogue: EpilogueCost,
    pub splits: Option<Splits>,
    pub card: Card,
}

/// The side whose operands are computed.
#[derive(Clone, Copy)]
pub struct Computed {
    pub side: usize,
    /// For each element.
    pub loaded_bytes: f64,
    /// A power of two that divides K.
    pub depth_unit: usize,
}

impl Setting {
    pub fn new(request: &Request, choice: Choice, operands: Operands) -> Self {
        let Request { program, splits, card, .. } = *request;
        let (alignments, epilogue) = (operands.alignments(), EpilogueCost::of(program));
        let computed = program.computed_side().zip(program.formulas().next()).map(|(side, formula)| Computed {
            side,
            depth_unit: request.bounds.depth_unit,
            loaded_bytes: formula.loaded_bytes(),
        });
        Self { choice, operands, alignments, computed, epilogue, splits, card }
    }

    /// The copies of less than a vector that a thread makes for each side of a stage.
    pub fn narrow_copies(&self, schedule: &Schedule) -> [u32; 2] {
        [0, 1].map(|side| match self.alignments[side] {
            VECTOR_BYTES => 0,
            bytes => {
                let stage = schedule.tile[side] * schedule.depth * schedule.element_bytes();
                stage.div_ceil(schedule.threads() * bytes as u32)
            }
        })
    }
}

/// The space of schedules for one class.
pub struct Search<'a> {
    pub request: &'a Request<'a>,
    pub setting: &'a Setting,
    pub formulas: Option<Formulas<'a>>,
}

impl Search<'_> {
    /// The candidates of each tile that agree with the pipeline. With none, the error is the rule that the least
    /// demanding one broke, unless some broke none and it is the epilogue that no tile can hold.
    pub fn candidates(&self) -> Result<Vec<Vec<Candidate>>, Option<Violation>> {
        let (mut tiles, mut violation, mut any_valid) = (Vec::new(), None, false);
        let (&Choice { swapped, scaled, .. }, parts) = (&self.setting.choice, self.request.segments.parts());
        let limit = self.request.card.limits.shared_bytes;
        for &instruction in self.setting.choice.instructions.iter().rev() {
            for tile in self.tiles(instruction) {
                let outline = Schedule {
                    instruction,
                    swapped,
                    tile,
                    parts,
                    depth: 0,
                    stages: 0,
                    warps: [1; 2],
                    scaled,
                    computed: None,
                };
                let (variants, mut candidates) = (self.variants(outline), Vec::new());
                let Some(least) = variants.first() else { continue };
                violation = violation.or(least.with_most_warps().check(limit).err());
                for warps in self.warps(outline) {
                    let all = variants.iter().map(|&variant| Schedule { warps, ..variant });
                    let valid: Vec<_> = all.filter(|schedule| schedule.check(limit).is_ok()).collect();
                    any_valid |= !valid.is_empty();
                    candidates.extend(self.holding_epilogue(&valid).into_iter().flatten());
                }
                tiles.extend((!candidates.is_empty()).then_some(candidates));
            }
        }
        if tiles.is_empty() { Err(violation.filter(|_| !any_valid)) } else { Ok(tiles) }
    }

    fn tiles(&self, instruction: Instruction) -> Vec<[u32; 2]> {
        if let Some([rows, columns, _]) = self.request.pipeline.tile {
            return vec![[rows, columns]];
        }
        let from =
            |least: u32| (least.max(instruction.m).ilog2()..=LARGEST_EXTENT.ilog2()).map(|bits| 1 << bits).collect();
        let columns: Vec<u32> = match self.request.bounds.held_columns.min(2 * MAX_EXTENT as usize) as u32 {
            // Narrower tiles would gain only on the smallest products.
            0 => from(32),
            held => vec![held.next_power_of_two().min(held.next_multiple_of(MAX_WARPS * instruction.m)).max(64)],
        };
        let (rows, [left, right]): (Vec<u32>, _) = (from(0), self.request.segments.parts());
        rows.into_iter().flat_map(|rows| columns.iter().map(move |&columns| [rows * left, columns * right])).collect()
    }

    /// The schedule with each depth and number of stages, the least demanding first.
    fn variants(&self, outline: Schedule) -> Vec<Schedule> {
        let deepest = scales::constant_depth(self.request.program, MAX_DEPTH);
        // ptxas starts the conversions of a whole stage early, and spills if it is deep.
        let deepest = if self.converts_fp8() { deepest.min(64) } else { deepest };
        let depths = match self.request.pipeline.tile {
            Some([.., depth]) => vec![depth],
            // Packed weights need deep stages to fill a sector.
            None if self.formulas.is_some() => vec![deepest / 2, deepest],
            // Narrow copies cost as much beyond the end of K as within it, and only a deep stage keeps enough in flight.
            None if self.setting.alignments != [VECTOR_BYTES; 2] => {
                (outline.slice().ilog2()..=deepest.ilog2()).map(|bits| 1 << bits).collect()
            }
            None => {
                [64, 128].map(|bytes| (bytes / outline.element_bytes()).max(2 * outline.slice()).min(deepest)).into()
            }
        };
        // Copies that pass through registers land within a step, so more stages would hide nothing.
        let most_stages =
            if outline.instruction.family.is_amd() || self.setting.alignments.iter().any(|&bytes| bytes < WORD_BYTES) {
                2
            } else {
                4
            };
        let stages = self.request.pipeline.stages.map_or(2..=most_stages, |stages| stages..=stages);
        depths
            .into_iter()
            .flat_map(|depth| stages.clone().map(move |stages| Schedule { depth, stages, ..outline }))
            .filter_map(|schedule| {
                let Some(Computed { side, .. }) = self.setting.computed else { return Some(schedule) };
                Some(Schedule { computed: Some((side, self.computed_tile(&schedule)?.bytes)), ..schedule })
            })
            .collect()
    }

    /// The windows of a computed operand, if the stage is one that they can divide.
    fn computed_tile(&self, schedule: &Schedule) -> Option<ComputedTile> {
        let side = self.setting.computed?.side;
        let stage = [schedule.tile[side] / schedule.parts[side], schedule.depth];
        let is_valid = stage.iter().all(|&extent| extent.is_power_of_two() && extent <= MAX_EXTENT)
            && schedule.depth >= schedule.slice();
        self.formulas.as_ref().filter(|_| is_valid).map(|formulas| formulas.tile(stage))
    }

    /// The ways to divide a tile among four or eight warps, or among as many as a small tile has work for.
    fn warps(&self, outline: Schedule) -> impl Iterator<Item = [u32; 2]> {
        let most: u32 = outline.with_most_warps().warps.iter().product();
        let counts = most.min(MAX_WARPS / 2).ilog2()..=most.ilog2();
        counts.flat_map(|count| (0..=count).map(move |down| [1 << down, 1 << (count - down)]))
    }

    /// The candidates for schedules that differ only in their stages, or `None` if their layout cannot hold the epilogue.
    fn holding_epilogue(&self, schedules: &[Schedule]) -> Option<Vec<Candidate>> {
        let (Request { program, reductions, bounds, .. }, [left_parts, right_parts]) =
            (self.request, self.request.segments.parts());
        let (layout, coverage) = (layout(schedules.first()?, self.setting.choice.interleaves), reductions.coverage());
        if bounds.held_columns > layout.columns.extent() as usize {
            return None;
        }
        let phases = Phases::new(program, layout.clone(), coverage).ok()?;
        let exchange_bytes =
            Some(phases.exchange_bytes()).filter(|&bytes| bytes <= self.request.card.limits.shared_bytes)?;
        let running = if coverage == Coverage::Walk { phases.coarse_registers() } else { 0 };
        let [left, right] =
            if schedules[0].scaled { held_scales(program, &layout).map(|held| held.unwrap_or(1)) } else { [0; 2] };
        // Each scale also has an address.
        let running = running + 3 * (left * left_parts + right * right_parts);
        let running = running + if self.converts_fp8() { CONVERSION_REGISTERS } else { 0 };
        let moved = 1 + phases.transferred_loads().count() as u32;
        let epilogue =
            phases.fragment_registers() + phases.coarse_registers() + moved * step(&layout).iter().product::<u32>();

        let candidate = |&schedule: &Schedule| {
            let computed = self.computed_tile(&schedule);
            let computing = computed.as_ref().map_or(0, |tile| computing_registers(&schedule, tile));
            let summing = main_loop_registers(&schedule) + self.narrow_registers(&schedule) + computing;
            let registers = BOOKKEEPING_REGISTERS + epilogue.max(summing + running);
            let (layout, spills) = (layout.clone(), registers > THREAD_REGISTERS);
            let mut candidate = Candidate { schedule, layout, computed, exchange_bytes, resident_blocks: 1, spills };
            candidate.resident_blocks = self.resident_blocks(&candidate, registers);
            candidate
        };
        Some(schedules.iter().map(candidate).collect())
    }

    /// The registers that hold narrow copies' elements, or else their offsets.
    fn narrow_registers(&self, schedule: &Schedule) -> u32 {
        self.setting.narrow_copies(schedule).iter().sum::<u32>() * 3 / 2
    }

    fn converts_fp8(&self) -> bool {
        self.setting.choice.instructions[0].operands[0].is_fp8() && self.request.card.features.converts_fp8
    }

    fn resident_blocks(&self, candidate: &Candidate, registers: u32) -> u32 {
        let (file, reserved) =
            if candidate.schedule.instruction.family.is_amd() { (128 << 10, 0) } else { (64 << 10, RESERVED_BYTES) };
        let by_memory = (self.request.card.limits.shared_bytes + reserved) / (candidate.shared_bytes() + reserved);
        // The estimate is rough, and a cap that is too tight would spill.
        let by_registers = file / candidate.schedule.threads() / (registers + registers / 8).min(THREAD_REGISTERS);
        by_memory.min(by_registers).clamp(1, ENOUGH_BLOCKS)
    }
}

/// The scales that a thread holds for each part, along its rows and along its columns; `None` where the whole tile
/// shares one.
pub fn held_scales(program: &Program, layout: &Layout) -> [Option<u32>; 2] {
    [(Source::Row, &layout.rows, 0), (Source::Column, &layout.columns, 1)].map(|(source, digits, side)| {
        // The tiles of a group start at any row.
        let aligned = side == 1 || program.groups.is_none();
        let is_uniform =
            |all: &Access| !all.depends_on(source) || aligned && scales::is_constant_over(all, source, digits.extent());
        let mut scales = program.products().filter_map(|product| product.scales[side].as_ref());
        (!scales.all(is_uniform)).then(|| digits.registers())
    })
}

/// The registers that hold a thread's sums, two slices of operands, and copies on their way to LDS.
fn main_loop_registers(schedule: &Schedule) -> u32 {
    let family = schedule.instruction.family;
    let staged = if family.is_amd() { schedule.stage_bytes() / 4 / schedule.threads() } else { 0 };
    // A slice's registers are free again part of the way through the next one's loads.
    schedule.accumulator_registers() + slice_bytes(schedule) / 4 / family.lanes() * 2 + staged
}

/// The registers that hold what a slice is computed from, and the copies of windows with their addresses.
fn computing_registers(schedule: &Schedule, tile: &ComputedTile) -> u32 {
    let Some((axis, _)) = schedule.computed else { return 0 };
    let units = schedule.tile[axis] / schedule.warps[axis] / schedule.unit();
    let copies: u32 = tile.windows.iter().map(|window| 6 + window.words(schedule.threads())).sum();
    copies + units * (4 + 4 * tile.windows.len() as u32)
}

/// The bytes that one warp reads from shared memory for a slice.
pub fn slice_bytes(schedule: &Schedule) -> u32 {
    let ([a, b, metadata], axis) = (schedule.operand_bytes(), schedule.a_axis());
    ((a + metadata) / schedule.warps[axis] + b / schedule.warps[1 - axis]) * schedule.slice() / schedule.depth
}

/// Where the sums of a tile are.
fn layout(schedule: &Schedule, interleaves: bool) -> Layout {
    use Holder::{Lane, Register, Warp};
    let unit = if let Some(traits) = Xdlops::of(schedule.instruction) {
        let Xdlops { group_size, num_input_blks, num_groups_per_blk, n_per_blk, .. } = traits;
        [
            vec![(group_size, Register), (num_input_blks, Lane(n_per_blk)), (num_groups_per_blk, Register)],
            vec![(n_per_blk, Lane(1))],
        ]
    } else {
        let adjacent = if interleaves { 4 } else { 2 };
        [vec![(8, Lane(4)), (2, Register)], vec![(adjacent, Register), (4, Lane(1)), (4 / adjacent, Register)]]
    };
    let [rows, columns] = [0, 1].map(|axis| {
        let (is_b, warps) = (axis != schedule.a_axis(), schedule.warps[axis]);
        let units = schedule.tile[axis] / schedule.parts[axis] / warps / schedule.unit();
        let place = if is_b { schedule.warps[1 - axis] } else { 1 };
        Digits::new(unit[usize::from(is_b)].iter().copied().chain([(units, Register), (warps, Warp(place))]))
    });
    Layout { rows, columns }
}
