//! Passes what a main loop reads besides its operands: the ends of groups, ranges of K, gathered rows' positions, and scales.

use crate::emit::{Call, KernelBuilder};
use crate::epilogue::address;
use crate::program::{Access, RowGroups, RowIndex, Source};

/// The expressions for a list of integers, each of which is checked.
pub struct Indices {
    pub first: String,
    pub stride: String,
    /// The number of groups, or the rows that the positions index.
    pub count: String,
    pub fault: String,
}

pub fn group_ends(groups: &RowGroups, builder: &mut KernelBuilder) -> Indices {
    Indices {
        first: builder.pass_address(&groups.ends),
        stride: address::stride_along(&groups.ends, Source::Group, builder),
        count: builder.pass_count("groups", |call| call.program().groups.as_ref().map_or(0, |groups| groups.count)),
        fault: builder.pass_fault(groups.parameter),
    }
}

/// The positions of a gathered operand's rows, from the domain's `row` on.
pub fn gathered_rows(rows: &RowIndex, row: &str, builder: &mut KernelBuilder) -> Indices {
    // Products that share a main loop gather alike.
    let extent = |call: &Call| call.program().products().find_map(|product| Some(product.gathered.as_ref()?.extent));
    Indices {
        first: address::pointer_at(&rows.positions, row, "0", builder),
        stride: address::stride_along(&rows.positions, Source::Row, builder),
        count: builder.pass_size("gathered_rows", move |call| extent(call).unwrap_or(0)),
        fault: builder.pass_fault(rows.parameter),
    }
}

/// The expression for the scale at a row or column `position` and at `depth`. It is 0 unless `inside` holds, since an
/// infinite scale must not reach the zeros of padding.
pub fn scale(scales: &Access, position: &str, depth: &str, inside: &str, builder: &mut KernelBuilder) -> String {
    format!("load_if({inside}, {})", address::pointer_at(scales, position, depth, builder))
}

/// The expression for the `DepthRange` of a block's batch entry, if its product has one.
pub fn depth_range(builder: &mut KernelBuilder) -> Option<String> {
    let [start, end] =
        builder.class().products().next()?.range.as_ref()?.each_ref().map(|at| address::batch_pointer(at, builder));
    let depth = builder.pass_size("depth", |call| call.program().accumulators[0].depth());
    Some(format!("clamped_range(*({start}), *({end}), {depth})"))
}
