//! How Hopper's loop divides shared memory and registers.

use super::class::{Class, Demand};
use super::operands::{Operand, SLAB_ROWS};
use crate::epilogue::{Coverage, Phases};
use crate::layout::{Digits, Holder, Layout};
use crate::loops::wgmma::operands::Side;
use crate::loops::wgmma::staging::{BOX_ROW_BYTES, Staging, mapped};
use crate::program::{Access, Chain, Program, Source, ValueOp};
use crate::schedule::chained::{HOPPER_KEYS, LEAST_STAGES, MAX_STAGES, ROWS};
use crate::schedule::hopper::{BARRIER_BYTES, WGMMA_ROWS};

/// The K of one panel of a stage.
pub const PANEL_DEPTH: u32 = 64;
/// The registers that the warpgroups of a block have for each thread, in all.
const REGISTERS: u32 = 512;
/// Those that a consumer needs beside its scores, its operand and its sums.
const SPARE_REGISTERS: u32 = 32;
/// Unless memory is the limit, only this many stages are worth more than a second one of queries, or than wide stores.
const ENOUGH_STAGES: u32 = 3;
/// Where memory sets the pace, more keys and values than this in flight only wait longer for it.
const DECODING_BYTES: u32 = 96 << 10;
/// The most bytes for each score that come through shared memory.
const MATRIX_BYTES: usize = 4;

pub struct Rings {
    /// The rows of a work item, and the keys of a block.
    pub rows: u32,
    pub keys: u32,
    /// Those of each producer thread, and of each consumer thread.
    pub registers: [u32; 2],
    /// The stages of the queries' ring, and of each of the other two.
    pub query_stages: u32,
    pub stages: u32,
    /// How each [`Operand`] lies.
    pub sides: [Side; 3],
    /// For each part of the values, the part of the keys in whose stage it is read, if they need no ring of their own.
    pub among_keys: Option<Vec<usize>>,
    /// Whether a consumer has the registers to issue one block's sums and the next one's scores together.
    pub overlaps: bool,
    pub matrices: Matrices,
    pub staging: Staging,
    pub shared_bytes: u32,
}

/// The feeder's tensors with a value for each score, such as a bias, that each warp asks TMA for.
#[derive(Clone)]
pub struct Matrices {
    pub loads: Vec<Access>,
    /// The keys of a box.
    pub width: u32,
}

impl Matrices {
    fn of(feeder: &Program) -> Self {
        let (mut loads, mut bytes) = (Vec::new(), 0);
        for load in feeder.loads().filter(|load| load.link().is_none() && load.depends_on(Source::Row)) {
            if mapped(load, &feeder.domain, None, 1).is_some() && bytes + load.element.bytes() <= MATRIX_BYTES {
                bytes += load.element.bytes();
                loads.push(load.clone());
            }
        }
        Self { loads, width: BOX_ROW_BYTES / bytes.next_power_of_two().max(2) as u32 }
    }

    /// Where one of them starts in a warp's shared memory, for blocks of so many `keys`.
    pub fn offset(&self, load: &Access, keys: u32) -> u32 {
        let earlier = self.loads.iter().take_while(|&known| known != load);
        SLAB_ROWS * keys * earlier.map(|load| load.element.bytes() as u32).sum::<u32>()
    }

    /// What a warp has for them all.
    pub fn bytes(&self, keys: u32) -> u32 {
        SLAB_ROWS * keys * self.loads.iter().map(|load| load.element.bytes() as u32).sum::<u32>()
    }
}

/// Where one warp has the sums of an NVIDIA instruction that is this wide.
pub fn layout(columns: u32) -> Layout {
    use Holder::{Lane, Register};
    Layout {
        rows: Digits::new([(8, Lane(4)), (2, Register)]),
        columns: Digits::new([(2, Register), (4, Lane(1)), (columns / 8, Register)]),
    }
}

impl Rings {
    /// The best tiles that fit.
    pub fn new(class: &Class) -> Option<Self> {
        let &Class { ref chain, head_sizes: [key, value], demand, pin, ref card, .. } = class;
        let [queries, keys, values] =
            Operand::ALL.map(|operand| Some(operand.side(chain, operand.is_k_major(chain, card)?)));
        let (sides, matrices) = ([queries?, keys?, values?], Matrices::of(chain.feeder()));
        let epilogue = Phases::new(chain.outer(), layout(value), Coverage::Tile).ok()?;
        let [scores, sums] = chain.parts();
        let line_bytes = scores * 2 * key.next_multiple_of(PANEL_DEPTH);
        let holds_positions = holds_positions(chain);
        let among_keys =
            class.values_among_keys.clone().filter(|_| sides[1].k_major && value.is_multiple_of(PANEL_DEPTH));
        // Such a stage is still being summed while the next one is multiplied.
        let least_stages = LEAST_STAGES + u32::from(among_keys.is_some() && pin.stages.is_none());

        let with = |[rows, keys, query_stages]: [u32; 3], width: u32| {
            let feeder = Phases::new(chain.feeder(), layout(keys), Coverage::Tile).ok()?;
            let (consumers, warps) = (rows / WGMMA_ROWS, rows / SLAB_ROWS);
            let (alone, operands) = (feeder.fragment_registers() + sums * value / 2 + SPARE_REGISTERS, sums * keys / 4);
            let wanted = alone + operands + if holds_positions { keys / 4 } else { 0 };
            let registers = registers(consumers, wanted, chain.lines != [None; 2]);
            // The products of a single part are too short to cover the gaps between them.
            let overlaps = scores == 1 || alone + operands <= registers[1];
            let needed = if overlaps { alone + operands } else { alone };

            let mut staging = Staging::new(&epilogue, false, [SLAB_ROWS, value], width)?;
            staging.warps = warps;
            let fixed =
                BARRIER_BYTES + query_stages * rows * line_bytes + warps * matrices.bytes(keys) + staging.bytes();
            let stage = keys * (line_bytes + if among_keys.is_some() { 0 } else { sums * 2 * value });
            let most = MAX_STAGES.min(card.limits.shared_bytes.checked_sub(fixed)? / stage);
            let useful = if demand == Demand::FewRows { least_stages.max(DECODING_BYTES / stage) } else { most };
            let stages = pin.stages.unwrap_or(most.min(useful));
            let is_smallest = [rows, keys] == [ROWS[0], PANEL_DEPTH];
            let least_stages = if is_smallest { LEAST_STAGES } else { least_stages };
            let fits = needed <= registers[1] || is_smallest && sums == 1;
            ((least_stages..=most).contains(&stages) && fits).then(|| Self {
                rows,
                keys,
                registers,
                query_stages,
                stages,
                sides,
                among_keys: among_keys.clone(),
                overlaps,
                matrices: matrices.clone(),
                staging,
                shared_bytes: fixed + stages * stage,
            })
        };
        // Three consumers keep the tensor cores busier than two. A matrix takes longer to arrive than a narrow block lasts.
        let ([short, tall], [wide, narrow]) = (ROWS, HOPPER_KEYS);
        let tiles = match demand {
            Demand::FewRows if chain.lines != [None; 2] => {
                [(short, narrow), (short, wide), (tall, narrow), (tall, wide)]
            }
            // Beside two parts of sums, a wide block's scores leave no room for what the feeder loads.
            _ if sums > 1 => [(short, narrow), (short, wide), (tall, narrow), (tall, wide)],
            _ if scores > 1 => [(short, wide), (short, narrow), (tall, narrow), (tall, wide)],
            Demand::FewRows | Demand::ShortItems => [(short, wide), (short, narrow), (tall, narrow), (tall, wide)],
            _ if !matrices.loads.is_empty() => [(short, wide), (tall, narrow), (short, narrow), (tall, wide)],
            Demand::FewKeys => [(tall, narrow), (short, wide), (short, narrow), (tall, wide)],
            Demand::Many => [(tall, wide), (tall, narrow), (short, wide), (short, narrow)],
        };
        let is_allowed =
            |&(rows, keys): &_| pin.rows.is_none_or(|own| own == rows) && pin.keys.is_none_or(|own| own == keys);
        let enough =
            if demand == Demand::FewRows { MAX_STAGES } else { ENOUGH_STAGES + u32::from(among_keys.is_some()) };
        let deepest = |(rows, keys): (u32, u32)| {
            let options =
                [1, 2].into_iter().flat_map(|queries| [16, 32, 64].map(|width| with([rows, keys, queries], width)));
            options.flatten().max_by_key(|rings| rings.stages.min(enough))
        };
        tiles.into_iter().filter(is_allowed).find_map(deepest)
    }
}

/// Whether the quick feeder computes with each key's position, as ALiBi does, while the scores must stay for the other.
fn holds_positions(chain: &Chain) -> bool {
    let quick = chain.is_lazy().then(|| chain.quick(&chain.masks()));
    quick.is_some_and(|quick| quick.ids().any(|id| matches!(quick[id].op, ValueOp::Coordinate(_))))
}

/// The registers of a producer thread and of a consumer thread that has `needed` so many. Picking lines takes a producer an
/// address for each key.
fn registers(consumers: u32, needed: u32, picks_lines: bool) -> [u32; 2] {
    let launched = REGISTERS / (consumers + 1) / 8 * 8 * (consumers + 1);
    let split = |producer: u32| [producer, (launched - producer) / consumers / 8 * 8];
    let [roomy, tight] = match (picks_lines, consumers) {
        (true, _) => [72, 56],
        (false, 2) => [40, 40],
        (false, _) => [56, 32],
    };
    Some(split(roomy)).filter(|&[_, consumer]| needed + SPARE_REGISTERS / 4 <= consumer).unwrap_or(split(tight))
}
