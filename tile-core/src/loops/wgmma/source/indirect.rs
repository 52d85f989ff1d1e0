//! Writes the part of the Hopper `Config` that reads what TMA does not: block scales, group ends, ranges of K and gathered rows.

use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::address;
use crate::loops::wgmma::candidate::Wgmma;
use crate::program::{Grain, Product, RowIndex, Source};
use crate::schedule::hopper::STAGE_DEPTH_BYTES;
use crate::transfer::indirect::{self, Indices};

pub fn define(variant: &Wgmma, builder: &mut KernelBuilder, code: &mut Code) {
    let program = builder.class();
    let products: Vec<&Product> = program.products().collect();
    if variant.candidate.schedule.promotes {
        define_scales(variant, &products, builder, code);
    }
    if let Some(groups) = &program.groups {
        let Indices { first, stride, fault, .. } = indirect::group_ends(groups, builder);
        emit!(
            code,
            "\nTILE_DEVICE static i64 end_of_group(const Arguments& args, u32 group) {{ return {first}[group * i64({stride})]; }}"
        );
        emit!(code, "TILE_DEVICE static void report_bad_end(const Arguments& args) {{ report({fault}); }}");
    }
    if let Some(range) = indirect::depth_range(builder) {
        emit!(
            code,
            "\nTILE_DEVICE static DepthRange depth_range(const Arguments& args, const auto& block) {{ return {range}; }}"
        );
    }
    if let Some(rows) = &products[0].gathered {
        define_gather(products[0], rows, builder, code);
    }
}

fn define_scales(variant: &Wgmma, products: &[&Product], builder: &mut KernelBuilder, code: &mut Code) {
    let (search, candidate) = (&variant.search, &variant.candidate);
    let sides = [("left", Source::Row, "args.rows"), ("right", Source::Column, "args.columns")];
    let mut runs = candidate.extents.map(|extent| Grain::Run(extent as usize));
    for (side, (name, along, extent)) in sides.into_iter().enumerate() {
        emit!(code, "\ntemplate <class Block>");
        emit!(
            code,
            "TILE_DEVICE static f32 {name}_scale(const Arguments& args, const Block& block, int part, i32 position, u32 k) {{"
        );
        for (part, product) in products.iter().take(search.operands.parts()[side] as usize).enumerate() {
            let Some(scales) = &product.scales[side] else { continue };
            runs[side] = runs[side].join(scales.grain(along));
            let last = builder.pass_count("last_stage", |call| {
                (call.program().accumulators[0].products[0].depth - 1) / STAGE_DEPTH_BYTES as usize
            });
            let (position, depth) =
                (format!("u32(smaller(position, i32({extent}) - 1))"), format!("k * {STAGE_DEPTH_BYTES}"));
            let ungrouped = if search.program.groups.is_some() { "block.group() < 0 || " } else { "" };
            let scale = indirect::scale(scales, &position, &depth, &format!("!({ungrouped}k > {last})"), builder);
            emit!(code, "if (part == {part}) return {scale};");
        }
        emit!(code, "return 1;\n}}");
    }
    let Grain::Run(run) = candidate.schedule.oriented(runs)[1] else { unreachable!("runs join to a run") };
    emit!(code, "static constexpr int B_SCALE_RUN = {run};");
}

fn define_gather(product: &Product, rows: &RowIndex, builder: &mut KernelBuilder, code: &mut Code) {
    let (left, bytes) = (&product.left, product.left.element.bytes());
    builder.include("pipeline/gather.cuh");
    builder.pass_size("gathered_row_bytes", move |call| call.program().accumulators[0].products[0].depth * bytes);
    builder.pass_count("gathered_stride_bytes", move |call| {
        call.program().accumulators[0].products[0].left.stride(Source::Row) * bytes
    });
    emit!(
        code,
        "\ntemplate <class Work>\nTILE_DEVICE static const u8* gathered_data(const Arguments& args, const Work& block) {{"
    );
    emit!(code, "return reinterpret_cast<const u8*>({});\n}}", address::batch_pointer(left, builder));

    let Indices { first, count, fault, .. } = indirect::gathered_rows(rows, "i64(row)", builder);
    emit!(code, "\ntemplate <class Work>");
    emit!(code, "TILE_DEVICE static i32 gathered_position(const Arguments& args, const Work& block, i32 row) {{");
    emit!(code, "return checked_index(*({first}), {count}, true, {fault});\n}}");
}
