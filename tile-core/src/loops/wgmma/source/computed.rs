//! Writes the part of the Hopper `Config` that stages and computes an operand; see `device/pipeline/window.cuh`.

use super::maps;
use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::address;
use crate::loops::formula::{self, Entries};
use crate::loops::wgmma::computed::{ComputedTile, Window};
use crate::program::{Access, Grain, Program, Source};

/// A run that no operand is longer than.
const WHOLE: usize = 1 << 31;

fn load<'a>(class: &'a Program, side: usize, window: &Window) -> &'a Access {
    let formula = class.formulas_of(side).nth(window.part);
    formula.and_then(|formula| formula.loads().nth(window.load)).expect("the window was made for this class")
}

/// Defines `Table`, at this offset in shared memory.
pub fn define_table(entries: Entries, offset: u32, builder: &mut KernelBuilder, code: &mut Code) {
    builder.include("pipeline/pair_table.cuh");
    let joined =
        |four: &[u16]| format!("{:#x}ull", four.iter().rfold(0, |joined, &entry| joined << 16 | u64::from(entry)));
    emit!(code, "using Table = PairTable<{offset}, {}>;", entries.chunks(4).map(joined).collect::<Vec<_>>().join(", "));
}

/// Defines a type for each window, and `Formulas`, which reads them.
pub fn define_formulas(tile: &ComputedTile, side: usize, parts: u32, builder: &mut KernelBuilder, code: &mut Code) {
    let class = builder.class();
    builder.include("mainloop/wgmma_computed.cuh");
    for (number, window) in tile.windows.iter().enumerate() {
        let &Window { extents: [lines, depth], element_bytes, k_major, offset, .. } = window;
        let shared = format!("SharedTile<{element_bytes}, {lines}, {depth}, {}, {k_major}>", window.panel_bytes());
        let [line_run, depth_run] = window.runs.map(|run| if let Grain::Run(run) = run { run } else { WHOLE });
        let element = load(class, side, window).element;
        emit!(code, "using Window{number} = Window<{element}, {shared}, {line_run}u, {depth_run}u, {offset}>;");
    }
    let staged = |part: usize, access: &Access| {
        let number =
            tile.windows.iter().position(|window| window.part == part && load(class, side, window) == access)?;
        Some(format!("Window{number}::read(at)"))
    };
    formula::source::define(side, parts as usize, &staged, tile.table.is_some(), builder, code);
}

/// The expression for each window that TMA fills.
pub fn pass_windows(tile: &ComputedTile, side: usize, builder: &mut KernelBuilder) -> Vec<String> {
    let mapped = tile.windows.iter().copied().enumerate().filter(|(_, window)| window.copied.is_none());
    let pass = |(number, window): (usize, Window)| {
        let describe = move |program: &Program, access: &Access| {
            let whole = [[program.domain.rows, program.domain.columns][side], program.accumulators[0].depth()];
            window.mapped(program, access, side, [0, 1].map(|axis| window.runs[axis].count(whole[axis])))
        };
        let shape = [window.panel_bytes() / window.element_bytes, window.oriented(window.extents)[1]];
        let (access, name) = (load(builder.class(), side, &window), format!("window{number}_map"));
        let tensor = maps::pass(access, &name, describe, move |_| shape, builder);
        format!("MappedWindow<Window{number}, {}>{{{}}}", tensor.type_name, tensor.expression)
    };
    mapped.map(pass).collect()
}

/// Defines `with_copies`, which lends `act` a copy of each of those that TMA does not fill.
pub fn define_copies(tile: &ComputedTile, side: usize, builder: &mut KernelBuilder, code: &mut Code) {
    let copy = |(number, window): (usize, &Window)| {
        let (width, access) = (window.copied?, load(builder.class(), side, window));
        let strides = [[Source::Row, Source::Column][side], Source::Depth];
        let [line_stride, depth_stride] = strides.map(|source| address::stride_along(access, source, builder));
        let start = address::batch_pointer(access, builder);
        Some(format!("WindowCopy<Window{number}, {width}>(place, {start}, {line_stride}, {depth_stride})"))
    };
    let copies: Vec<_> = tile.windows.iter().enumerate().filter_map(copy).collect();
    let (parameters, lines) =
        ("const Arguments& args, const Work& block, u32 line, u32 depth", ["rows", "columns"][side]);
    emit!(code, "\ntemplate <class Work, class Act>");
    emit!(code, "TILE_DEVICE static void with_copies({parameters}, Act act) {{");
    emit!(code, "const WindowPlace place{{{{line, depth}}, {{u32(args.{lines}), u32(args.depth)}}}};");
    emit!(code, "act({});\n}}", copies.join(",\n"));
}
