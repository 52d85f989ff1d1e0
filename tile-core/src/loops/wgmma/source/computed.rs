//! Writes the part of the Hopper `Config` that stages and computes an operand; see `device/pipeline/window.cuh`.

use super::maps;
use crate::emit::{Code, KernelBuilder, emit};
use crate::loops::formula::{self, ComputedTile, Entries, Window};
use crate::loops::wgmma::windows;
use crate::program::{Access, Program};

/// Defines `Table`, at this offset in shared memory.
pub fn define_table(entries: Entries, offset: u32, builder: &mut KernelBuilder, code: &mut Code) {
    builder.include("pipeline/pair_table.cuh");
    let joined =
        |four: &[u16]| format!("{:#x}ull", four.iter().rfold(0, |joined, &entry| joined << 16 | u64::from(entry)));
    emit!(code, "using Table = PairTable<{offset}, {}>;", entries.chunks(4).map(joined).collect::<Vec<_>>().join(", "));
}

/// The expression for each window that TMA fills.
pub fn pass_windows(tile: &ComputedTile, side: usize, builder: &mut KernelBuilder) -> Vec<String> {
    let mapped = tile.windows.iter().copied().enumerate().filter(|(_, window)| window.has_boxes);
    let pass = |(number, window): (usize, Window)| {
        let describe = move |program: &Program, access: &Access| {
            let whole = [[program.domain.rows, program.domain.columns][side], program.accumulators[0].depth()];
            windows::mapped(&window, program, access, side, [0, 1].map(|axis| window.runs[axis].count(whole[axis])))
        };
        let shape = [window.panel_bytes() / window.element_bytes, window.oriented(window.extents)[1]];
        let (access, name) = (window.access(builder.class(), side), format!("window{number}_map"));
        let tensor = maps::pass(access, &name, describe, move |_| shape, builder);
        format!("MappedWindow<Window{number}, {}>{{{}}}", tensor.type_name, tensor.expression)
    };
    mapped.map(pass).collect()
}

/// Defines `with_copies`, which lends `act` a copy of each of those that TMA does not fill.
pub fn define_copies(tile: &ComputedTile, side: usize, builder: &mut KernelBuilder, code: &mut Code) {
    let copied = (0..tile.windows.len()).filter(|&number| !tile.windows[number].has_boxes);
    let sources = copied.map(|number| formula::source::window_source(tile, number, side, builder));
    let copies: Vec<_> = sources.map(|[type_name, fields]| format!("WarpCopy<{type_name}>({fields}, place)")).collect();
    let (parameters, lines) =
        ("const Arguments& args, const Work& block, u32 line, u32 depth", ["rows", "columns"][side]);
    emit!(code, "\ntemplate <class Work, class Act>");
    emit!(code, "TILE_DEVICE static void with_copies({parameters}, Act act) {{");
    emit!(code, "const WindowPlace place{{{{line, depth}}, {{u32(args.{lines}), u32(args.depth)}}}};");
    emit!(code, "act({});\n}}", copies.join(",\n"));
}
