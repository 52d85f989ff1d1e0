//! Writes what is generated for the multistage main loop: its `Instruction` and its `Config`.

mod scales;

use super::candidate::{Candidate, Setting};
use super::operands::Side;
use crate::emit::{Call, Code, Geometry, KernelBuilder, Template, emit};
use crate::epilogue::{self, Phases, address};
use crate::loops::formula;
use crate::loops::grid::source::GridBlock;
use crate::loops::segments::{Segment, Segments};
use crate::program::{Access, Program, RowIndex};
use crate::schedule::multistage::Schedule;
use crate::target::{Family, Instruction};
use crate::transfer::direct::Direct;
use crate::transfer::indirect::{self, Indices};

/// The widest swizzle: one line of all the banks.
pub const MAX_PANEL_BYTES: u32 = 128;

pub fn write(setting: &Setting, candidate: &Candidate, phases: &Phases, mut builder: KernelBuilder) -> Template {
    let grid = GridBlock::define(phases, &setting.card, setting.splits.is_some(), 0, &mut builder);
    epilogue::emit(phases, &mut Direct { phases, step: candidate.step() }, &mut builder);
    define_config(phases.program, setting, candidate, &grid, &mut builder);

    let schedule @ Schedule { instruction, depth, stages, warps: [down, across], .. } = candidate.schedule;
    let (shared_bytes, resident_blocks) = (candidate.shared_bytes(), candidate.resident_blocks);
    let geometry = Geometry { shared_bytes, resident_blocks, ..Geometry::of(schedule.threads()) };
    let mut details =
        vec![("main loop", format!("{instruction}, {stages} stages of depth {depth}, {down}x{across} warps"))];
    details.extend(
        setting.computed.map(|computed| ("computed", formula::describe(builder.class(), computed.side, false))),
    );
    let block = format!("Multistage<Config, Arguments, {}>", grid.type_name);
    grid.finish(phases, Some(&block), geometry, details, builder)
}

/// Defines `Config` for `device/mainloop/multistage.h`.
fn define_config(
    program: &Program,
    setting: &Setting,
    candidate: &Candidate,
    grid: &GridBlock,
    builder: &mut KernelBuilder,
) {
    let (schedule, mut code) = (&candidate.schedule, Code::default());
    let vendor = define_instruction(schedule.instruction, schedule.unit(), schedule.slice(), builder);
    if let Some(((side, _), tile)) = schedule.computed.zip(candidate.computed.as_ref()) {
        builder.include("mainloop/multistage_computed.h");
        formula::source::define(tile, side, schedule.parts[side], builder, &mut code);
    }
    emit!(
        code,
        "struct Config : Shape {{\nusing Vendor = {vendor};\nusing Total = {};",
        program.accumulators[0].element
    );
    for (name, axis) in [("A", schedule.a_axis()), ("B", 1 - schedule.a_axis())] {
        emit!(
            code,
            "using {name} = Side<{}, {}, {}>;",
            schedule.parts[axis],
            candidate.extents()[axis],
            schedule.warps[axis]
        );
    }
    let &Schedule { depth, stages, swapped, .. } = schedule;
    emit!(code, "static constexpr int DEPTH = {depth}, SLICES = {}, STAGES = {stages};", depth / schedule.slice());
    emit!(code, "static constexpr int THREADS = {};", schedule.threads());
    emit!(
        code,
        "static constexpr u32 ELEMENT_BYTES = {}, STAGE_BYTES = {};",
        schedule.element_bytes(),
        schedule.stage_bytes()
    );
    emit!(code, "static constexpr bool SWAPPED = {swapped}, SPARSE = {};", schedule.instruction.family.is_sparse());
    emit!(code, "static constexpr bool EXCHANGES = {}, SCALED = {};\n", candidate.exchange_bytes > 0, schedule.scaled);
    if schedule.scaled {
        scales::define(program, &candidate.layout, schedule.parts, builder, &mut code);
    }

    emit!(code, "template <class Block, class Product>");
    emit!(
        code,
        "TILE_DEVICE static void accumulate_each(const Arguments& args, const Block& block, Product& product) {{"
    );
    for (position, (segment, product)) in Segments::shared(program).iter().zip(program.products()).enumerate() {
        let [skipped, mut depth] = grid.depth_range(position, depth, builder);
        if program.groups.is_some() {
            depth = format!("block.group() < 0 ? 0 : {depth}");
        }
        let (sides, gathered) = (&setting.operands.segments[position].sides, product.gathered.as_ref());
        let loaders = loaders(segment, sides, gathered, [&skipped, &depth], setting, candidate, builder);
        emit!(code, "block.accumulate(product, {skipped}, {depth},\n{});", loaders.join(",\n"));
    }
    emit!(code, "}}\n}};\n");
    builder.definitions.append(&code);
}

/// Defines `Instruction`, and returns the type that multiplies with it: in square units, a `slice` of K at a time.
pub fn define_instruction(instruction: Instruction, unit: u32, slice: u32, builder: &mut KernelBuilder) -> String {
    let (family, size) = (instruction.family, instruction.operands[0].bytes() as u32);
    let call = match family {
        Family::Mfma => format!("TILE_MFMA({}, d, a, b)", instruction.builtin()),
        Family::Smfmac => format!("TILE_SMFMAC({}, d, a, b, metadata)", instruction.builtin()),
        Family::SparseMma => {
            let qualifiers = instruction.to_string().replace("mma.sp::ordered_metadata", "");
            format!("TILE_SPARSE_MMA(\"{qualifiers}\", d, a, b, metadata)")
        }
        _ => format!("TILE_MMA(\"{instruction}\", d, a, b)"),
    };
    let words = |extent: u32| extent * instruction.k * size / 4 / family.lanes();
    let (a, b) = (words(instruction.m) >> u32::from(family.is_sparse()), words(instruction.n));
    let sums = instruction.m * instruction.n / family.lanes();
    let code = &mut builder.definitions;
    emit!(code, "struct Instruction {{\nusing Sum = {};", instruction.sum());
    emit!(code, "static constexpr bool TF32 = {};\n", instruction.tf32);
    emit!(
        code,
        "TILE_DEVICE static void issue(Sum (&d)[{sums}], Registers<{a}> a, Registers<{b}> b, [[maybe_unused]] u32 metadata) {{"
    );
    emit!(code, "{call};\n}}\n}};\n");
    if family.is_amd() {
        builder.include("mainloop/multistage_amd.h");
        format!("Mfma<Instruction, {unit}, {}>", slice / instruction.k)
    } else {
        builder.include("mainloop/multistage_nvidia.cuh");
        "MmaSync<Instruction>".into()
    }
}

/// The expressions for the loaders of A, of B, and of the metadata of a sparse A, which skip and sum so much of K.
fn loaders(
    segment: &Segment,
    sides: &[Side; 2],
    gathered: Option<&RowIndex>,
    [skipped, summed]: [&str; 2],
    setting: &Setting,
    candidate: &Candidate,
    builder: &mut KernelBuilder,
) -> Vec<String> {
    let (program, choice, schedule) = (builder.class(), &setting.choice, &candidate.schedule);
    let ends = [if program.groups.is_some() { "block.row_end()" } else { "args.rows" }, "args.columns"];
    let (a, depth, size) = (schedule.a_axis(), schedule.depth, schedule.element_bytes());
    let is_sparse = schedule.instruction.family.is_sparse();
    // The axis, element size and stored depth of each.
    let tiles = [(a, size, depth >> u32::from(is_sparse)), (1 - a, size, depth), (a, 1, depth / 8)];
    let mut base = 0;
    let loader = |(number, (axis, size, depth)): (usize, (usize, u32, u32))| {
        let (side, parts) = (sides[axis], schedule.parts[axis]);
        let extent = schedule.tile[axis] / parts;
        // Each warp's run of a line must be whole panels, or a power of two within one.
        let warp_extent = extent / schedule.warps[axis];
        let run = if side.k_major {
            depth
        } else if warp_extent.is_power_of_two() {
            extent
        } else {
            warp_extent
        };
        let panel = 1 << ((run * size) | MAX_PANEL_BYTES).trailing_zeros();
        let tile = format!("SharedTile<{size}, {extent}, {depth}, {panel}, {}>", side.k_major);

        let (gathered, along) = (gathered.filter(|_| axis == 0), ["row", "column"][axis]);
        let order = match gathered {
            Some(_) => "GATHERED",
            None if axis == 1 && choice.interleaves => "INTERLEAVED",
            None => "PLAIN",
        };
        let own = base;
        base += schedule.stored_bytes()[number];
        if let Some((computed, tile)) =
            setting.computed.filter(|computed| computed.side == axis).zip(candidate.computed.as_ref())
        {
            let (mut types, mut fields) = (String::new(), String::new());
            for [type_name, own] in
                (0..tile.windows.len()).map(|number| formula::source::window_source(tile, number, axis, builder))
            {
                (types, fields) = (format!("{types}, {type_name}"), format!("{fields}, {own}"));
            }
            let place = format!(
                "{{{{u32(block.{along}()), u32({skipped})}}, {{u32(args.{along}s), u32({skipped} + ({summed}))}}}}"
            );
            let ragged = computed.depth_unit < depth as usize;
            return format!(
                "ComputedLoader<Config, Formulas, {parts}, {own}, {ragged}, Block{types}>({{args, block.lane}}, block, {place}{fields})"
            );
        }

        let lines = segment.operands[axis].iter().map(|&access| {
            let mut start = address::batch_pointer(access, builder);
            if number == 2 {
                let offset = |_: &Call, access: &Access| access.metadata.unwrap_or(0) as i64;
                start = format!(
                    "reinterpret_cast<const u8*>({start}) + {}",
                    builder.pass_about(access, "metadata", "i64", offset)
                );
            }
            let bytes = move |_: &Call, access: &Access| (side.line_stride(access) * access.element.bytes()) as i64;
            let name = if side.k_major { "line_bytes" } else { "depth_bytes" };
            format!("{{{start}, {}}}", builder.pass_about(access, name, "i64", bytes))
        });
        let lines = lines.collect::<Vec<_>>().join(", ");
        let length = if side.k_major { segment.depth } else { [program.domain.rows, program.domain.columns][axis] };
        let (ragged, alignment, end) = (side.is_ragged(segment.operands[axis][0], length), side.alignment, ends[axis]);
        let mut loader = format!(
            "Loader<Config, {tile}, {parts}, {own}, {ragged}, {alignment}, Order::{order}>(block.{along}(), {end}, {{{lines}}})"
        );
        if let Some(rows) = gathered {
            let Indices { first, stride, count, fault } = indirect::gathered_rows(rows, "block.row()", builder);
            loader += &format!(".gather({first}, {stride}, {count}, {fault})");
        }
        if setting.splits.is_some() || program.has_depth_ranges() {
            loader += &format!(".skip({skipped} / {})", schedule.depth / depth);
        }
        loader
    };
    tiles.into_iter().enumerate().take(2 + usize::from(is_sparse)).map(loader).collect()
}
