//! Passes the tensor maps through which TMA reaches operands and the epilogue's matrices.

use crate::emit::{Call, KernelBuilder, TensorMap};
use crate::loops::wgmma::operands::{Operands, Side};
use crate::loops::wgmma::tensor_map::{Classes, MappedTensor};
use crate::program::{Access, Program, Source};
use crate::schedule::hopper::METADATA_BYTES;

/// Describes an access of a program to TMA. It succeeds for every program of the class for which it was chosen.
pub trait Describe: Fn(&Program, &Access) -> Option<MappedTensor> + Copy + Send + Sync + 'static {}
impl<T: Fn(&Program, &Access) -> Option<MappedTensor> + Copy + Send + Sync + 'static> Describe for T {}

/// An argument that is a `MappedTensor` or `MappedClasses` of `device/ptx/tma.cuh`.
pub struct Passed {
    pub type_name: String,
    pub expression: String,
}

/// Passes a tensor for the boxes that `shape` gives: their inner extent, then their outer. They are swizzled over rows.
pub fn pass(
    access: &Access,
    name: &str,
    describe: impl Describe,
    shape: impl Fn(&Program) -> [u32; 2] + Copy + Send + Sync + 'static,
    builder: &mut KernelBuilder,
) -> Passed {
    pass_from(0, access, name, describe, shape, builder)
}

/// The same for an access of the launch's program at this position.
pub fn pass_from(
    program: usize,
    access: &Access,
    name: &str,
    describe: impl Describe,
    shape: impl Fn(&Program) -> [u32; 2] + Copy + Send + Sync + 'static,
    builder: &mut KernelBuilder,
) -> Passed {
    let described =
        move |program: &Program, access: &Access| describe(program, access).expect("its class is addressable");
    let classes = move |call: &Call, access: &Access| -> Classes {
        *described(&call.programs[program], access).classes.expect("its class has them")
    };
    let boxed = move |call: &Call, mut map: TensorMap| {
        map.box_extents[..2].copy_from_slice(&shape(&call.programs[program]));
        let row_bytes = map.box_extents[0] * map.element_bytes as u32;
        TensorMap { swizzle_bytes: if row_bytes > 16 { row_bytes } else { 0 }, ..map }
    };
    let map = builder
        .pass_tensor_map(access, name, move |call, access| boxed(call, described(&call.programs[program], access).map));
    let tensor = described(&builder.classes()[program], access);
    let Some(Classes { joined_stride, .. }) = tensor.classes.as_deref() else {
        let type_name = format!("MappedTensor<{}>", tensor.batch_mask);
        return Passed { expression: format!("{type_name}{{&{map}}}"), type_name };
    };
    let shorter = move |call: &Call, access: &Access| boxed(call, classes(call, access).shorter);
    let mut fields = vec![
        format!("&{map}, &{}", builder.pass_tensor_map(access, &format!("shorter_{name}"), shorter)),
        builder.pass_about(access, "long_classes", "u32", move |call, access| classes(call, access).long as u32),
    ];
    let stride = |_: &Call, access: &Access| access.stride(Source::Row) as u32;
    fields.extend(joined_stride.map(|_| builder.pass_about(access, "class_stride", "u32", stride)));
    let type_name = format!("MappedClasses<{}>", joined_stride.is_some());
    Passed { expression: format!("{type_name}{{{}}}", fields.join(", ")), type_name }
}

/// Passes an operand of a segment for boxes of `lines`, and returns the expression for it.
pub fn pass_operand(
    access: &Access,
    operands: Operands,
    side: Side,
    segment: usize,
    lines: u32,
    builder: &mut KernelBuilder,
) -> String {
    let (stage, axis) = (operands.panel_depth(), usize::from(side.lines == Source::Column));
    let depth = move |program: &Program| program.accumulators[0].products[segment].depth;
    let values = move |program: &Program, access: &Access| match operands.skew.filter(|_| axis == 0) {
        Some(skew) => MappedTensor::by_class(access, depth(program), program.domain.rows, skew.classes),
        None => side.values(program, access, depth(program)),
    };
    // One tensor may be both operands, or be in several segments, with other boxes in each place.
    let name = |what: &str| format!("{}{segment}_{what}", ["left", "right"][axis]);
    if side.sparse {
        let metadata = move |program: &Program, access: &Access| side.metadata(program, access, depth(program));
        let Passed { type_name, expression } = pass(access, &name("map"), values, move |_| [stage / 2, lines], builder);
        let metadata =
            pass(access, &name("metadata_map"), metadata, move |_| [METADATA_BYTES, lines], builder).expression;
        let first =
            builder.pass_about(access, "first_metadata", "u32", |_, access| access.metadata.unwrap_or(0) as u32);
        return format!("MappedSparse<{type_name}>{{{expression}, {metadata}, {first}}}");
    }
    if builder.class().has_depth_ranges() {
        let windows = move |program: &Program, access: &Access| Some(values(program, access)?.in_windows(stage));
        return format!(
            "MappedWindows<{stage}>{{{}}}",
            pass(access, &name("map"), windows, move |_| [lines, stage], builder).expression
        );
    }
    let whole = pass(
        access,
        &name("map"),
        values,
        move |_| if side.k_major { [stage, lines] } else { [lines, stage] },
        builder,
    );
    if !side.trimmed {
        return whole.expression;
    }
    let last_box = move |program: &Program| {
        let extent = operands.class_extents([program.domain.rows, program.domain.columns])[axis];
        [stage, (extent - 1) as u32 % lines + 1]
    };
    let last = pass(access, &name("last_map"), values, last_box, builder);
    format!("MappedTrimmed<{}>{{{}, {}}}", whole.type_name, whole.expression, last.expression)
}
