//! The code for lookups; see `device/lookup.h`.

use super::Phases;
use super::address::{all, pointer, stride_along};
use crate::emit::{Code, KernelBuilder, emit};
use crate::program::{Access, Lookup, Source, Span, ValueId};

impl Phases<'_> {
    /// The expression for the address of place 0, at the element `i`, `j`.
    fn run_start(&self, access: &Access, builder: &mut KernelBuilder) -> String {
        pointer(access, builder, |at| (at.source != Source::Depth).then(|| self.coordinate(at)))
    }

    /// The expressions for the bounds, which are empty in padding.
    fn run_bounds(&self, lookup: &Lookup, span: Span) -> String {
        let [start, end] = lookup.bounds.map(|bound| self.at(bound));
        format!("u32({start}), u32({} ? {end} : {start})", all(&self.inside(span)))
    }

    /// The expression for the count at the element `i`, `j`.
    pub(super) fn count_below(&self, lookup: &Lookup, limit: ValueId, builder: &mut KernelBuilder) -> String {
        builder.include("lookup.h");
        let (first, stride) =
            (self.run_start(&lookup.elements, builder), stride_along(&lookup.elements, Source::Depth, builder));
        format!("count_below({first}, {stride}, {}, {})", self.run_bounds(lookup, Span::FULL), self.at(limit))
    }

    /// Sums the runs of a step, and returns the expression for its element `di`, `dj`.
    pub(super) fn sum_runs(
        &self,
        (id, lookup, order): (ValueId, &Lookup, Option<&Access>),
        [rows, columns]: [u32; 2],
        builder: &mut KernelBuilder,
        code: &mut Code,
    ) -> String {
        let (lines, sums) = (&lookup.elements, format!("run_sums{}", id.0));
        builder.include("lookup.h");
        emit!(
            code,
            "{} {sums}[{rows}][{columns}];\n{{\nLineRun<{}> runs[{rows}];",
            self.program[id].element,
            lines.element
        );
        code.unrolled("di", rows, 1);
        let first_of_order = order.map_or("nullptr".into(), |order| self.run_start(order, builder));
        emit!(code, "[[maybe_unused]] const int i = i0 + di, j = 0;");
        let (first, bounds) = (self.run_start(lines, builder), self.run_bounds(lookup, Span::PER_ROW));
        emit!(code, "runs[di] = {{{first}, {first_of_order}, {bounds}}};\n}}");

        let adjacent = self.layout.columns.adjacent();
        let width = 1 << (lines.vector_width(Source::Column).unwrap_or(1) | adjacent | columns).trailing_zeros();
        let is_ragged = !self.program.domain.columns.is_multiple_of(width);
        let strides = [(Some(lines), Source::Depth), (order, Source::Depth), (Some(lines), Source::Column)]
            .map(|(access, source)| access.map_or("0".into(), |access| stride_along(access, source, builder)));
        let arguments = format!("{sums}, runs, {{{}}}, j0, columns_left", strides.join(", "));
        emit!(code, "sum_runs<Columns, {width}, {is_ragged}, {}>({arguments});\n}}", order.is_some());
        format!("{sums}[di][dj]")
    }
}
