//! Writes the prefetches of a kernel's inputs; see `device/lookahead.cuh`.

use bytemuck::{Pod, Zeroable};

use crate::emit::{Call, Code, KernelBuilder, emit};
use crate::epilogue::{Coverage, Phases};
use crate::loops::memory::traffic::{LINE_BYTES, spanned_elements};
use crate::program::{Access, SECTOR_BYTES, Source};

/// The struct of that name in the header.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Lookahead {
    bytes: u64,
    share: u32,
    ahead: u32,
    early: u32,
    unused: u32,
}

/// The code for before the wait for earlier launches, and for after it, in clusters of `cluster` blocks.
pub fn code(inputs: &[&Access], cluster: u32, builder: &mut KernelBuilder) -> [Code; 2] {
    let mut code: [Code; 2] = Default::default();
    let places: Vec<usize> =
        (0..).zip(builder.class().loads()).filter(|(_, load)| inputs.contains(load)).map(|(place, _)| place).collect();
    for input in inputs {
        let places = places.clone();
        let lookahead = builder.pass_about(input, "lookahead", "Lookahead", move |call: &Call, input: &Access| {
            let Some(distances) = call.work.prefetch else { return Lookahead::zeroed() };
            let bytes = |input: &Access| spanned_elements(input, call.domain()) * input.element.bytes();
            let all = (0..)
                .zip(call.program().loads())
                .filter(|(place, _)| places.contains(place))
                .map(|(_, load)| bytes(load));
            let blocks = call.work.clusters * cluster as usize;
            let block_bytes = all.fold(0, usize::saturating_add).div_ceil(blocks);
            let [ahead, early] = distances.map(|distance| (distance / block_bytes) as u32);
            let share = bytes(input).div_ceil(blocks).next_multiple_of(LINE_BYTES as usize) as u32;
            Lookahead { bytes: bytes(input) as u64, share, ahead, early, unused: 0 }
        });
        builder.include("lookahead.cuh");
        let data = builder.pass_address(input);
        for (code, waited) in code.iter_mut().zip([false, true]) {
            emit!(code, "if (thread_index() == 0) {lookahead}.fetch({data}, {waited});");
        }
    }
    code
}

/// For a block that descends, the code that asks for its next tile of `inputs`. Its few threads would otherwise leave
/// memory idle while they reduce this one.
pub fn next_tile(phases: &Phases, inputs: &[&Access], builder: &mut KernelBuilder) -> Code {
    let mut code = Code::default();
    for input in inputs.iter().filter(|input| phases.coverage == Coverage::Descent && input.stride(Source::Column) == 1)
    {
        builder.include("ptx/tma.cuh");
        emit!(code, "if (const i64 row = this->row + args.row_step; row < args.rows) {{");
        code.unrolled("i", phases.layout.rows.registers(), 1);
        code.unrolled("j", phases.layout.columns.registers(), 1);
        let starts_sector =
            format!("(thread_column + Columns::offset(j)) % {} == 0", SECTOR_BYTES / input.element.bytes());
        let inside = "row + Rows::offset(i) < args.rows && Columns::offset(j) < columns_left";
        emit!(code, "if ({starts_sector} && {inside}) prefetch_sector({});", phases.pointer(input, builder));
        code.close(3);
    }
    code
}
