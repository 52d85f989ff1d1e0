//! Device expressions for coordinates and addresses.

use super::Phases;
use crate::emit::KernelBuilder;
use crate::layout::sum;
use crate::program::{Access, Coordinate, Grain, Source, Span, Step};

/// The expression for the stride of an access's term at this position, in elements.
fn stride(access: &Access, position: usize, builder: &mut KernelBuilder) -> String {
    let term = &access.terms[position];
    let along = match term.coordinate.source {
        Source::Batch(dimension) => format!("batch{dimension}"),
        Source::Row => "row".into(),
        Source::Column => "column".into(),
        Source::Depth => "depth".into(),
        Source::Group => "group".into(),
        Source::Rank => "rank".into(),
        Source::Value(_) => "index".into(),
        Source::RowPart | Source::ColumnPart | Source::DepthPart => "part".into(),
    };
    if term.stride == 1 { "1".into() } else { builder.pass_stride(access, position, &format!("{along}_stride")) }
}

/// The expression for the stride along `source`: 0 if the access does not depend on it.
pub fn stride_along(access: &Access, source: Source, builder: &mut KernelBuilder) -> String {
    let term = access.terms.iter().position(|term| term.coordinate.source == source);
    term.map_or("0".into(), |term| stride(access, term, builder))
}

/// The expression for the address of the block's batch entry or group: those terms, and no others.
pub fn batch_pointer(access: &Access, builder: &mut KernelBuilder) -> String {
    pointer(access, builder, |coordinate| Some(stepped(block_position(coordinate.source)?, &coordinate.steps)))
}

/// The expression for the address, at a row or column `position` and at `depth`, of an access that depends on no value.
pub fn pointer_at(access: &Access, position: &str, depth: &str, builder: &mut KernelBuilder) -> String {
    pointer(access, builder, |&Coordinate { source, ref steps }| {
        let own = if source == Source::Depth { depth } else { position };
        Some(stepped(block_position(source).unwrap_or(own.into()), steps))
    })
}

/// The expression for a position that is the same throughout a block.
pub fn block_position(source: Source) -> Option<String> {
    match source {
        Source::Batch(dimension) => Some(format!("i64(block.batch({dimension}))")),
        Source::Group => Some("i64(block.group())".into()),
        _ => None,
    }
}

/// The expression for an address, from the terms that have a `position`.
pub fn pointer(
    access: &Access,
    builder: &mut KernelBuilder,
    position: impl Fn(&Coordinate) -> Option<String>,
) -> String {
    let mut terms = vec![builder.pass_address(access)];
    for (place, term) in access.terms.iter().enumerate() {
        if let Some(position) = position(&term.coordinate) {
            let stride = stride(access, place, builder);
            terms.push(if stride == "1" { position } else { format!("{position} * {stride}") });
        }
    }
    sum(terms)
}

pub fn stepped(position: String, steps: &[Step]) -> String {
    steps.iter().fold(position, |position, step| match step {
        Step::Divide(width) => format!("i64(u64({position}) / {width})"),
        Step::Cycle(width) => format!("i64(u64({position}) % {width})"),
        Step::Swap(width) => format!("swapped<{width}>({position})"),
    })
}

impl Phases<'_> {
    /// The expression for a coordinate of the fragment's element `i`, `j`.
    pub(super) fn coordinate(&self, coordinate: &Coordinate) -> String {
        let position = match coordinate.source {
            Source::Row => "(row + Rows::offset(i))".into(),
            Source::Column => match coordinate.steps[..] {
                // Every tile starts a cycle, so the place in it is a constant away from the thread's own.
                [Step::Cycle(width), ref later @ ..] if self.layout.columns.within(width).is_some() => {
                    return stepped(format!("i64(thread_column % {width} + Columns::offset(j) % {width})"), later);
                }
                _ => "(column + Columns::offset(j))".into(),
            },
            Source::Value(value) => self.at(value),
            Source::Rank => "rank".into(),
            Source::RowPart => "i64(block.row_part())".into(),
            Source::ColumnPart => "i64(block.column_part())".into(),
            Source::DepthPart => "i64(block.depth_part())".into(),
            source => block_position(source).expect("only a product's operands have depth"),
        };
        stepped(position, &coordinate.steps)
    }

    /// The expression for the address of the element `i`, `j`.
    pub fn pointer(&self, access: &Access, builder: &mut KernelBuilder) -> String {
        pointer(access, builder, |coordinate| Some(self.coordinate(coordinate)))
    }

    /// The conditions under which the element `i`, `j` of something with this span is inside the domain.
    pub(super) fn inside(&self, span: Span) -> Vec<String> {
        let rows = (span.rows != Grain::Whole).then(|| "Rows::offset(i) < rows_left".into());
        let columns = match span.columns {
            Grain::Whole => None,
            Grain::EACH => Some("Columns::offset(j) < columns_left".into()),
            // The thread's own column may be past the end while its group still starts inside.
            Grain::Run(width) => Some(format!("Columns::offset(j) - thread_column % {width} < columns_left")),
        };
        rows.into_iter().chain(columns).collect()
    }

    /// The conditions under which some point of the domain has that element's value. A block may lie wholly in the
    /// padding, to fill its cluster or the grid of a grouped product, and what it holds for whole rows means nothing.
    pub(super) fn has_point(&self, span: Span) -> Vec<String> {
        let mut conditions = self.inside(span);
        conditions.extend((span.rows == Grain::Whole).then(|| format!("block.row() < {}", self.row_end())));
        conditions.extend((span.columns == Grain::Whole).then(|| format!("first_column < {}", self.column_end)));
        conditions
    }

    /// The expression for the row after the last that the block may touch.
    pub(super) fn row_end(&self) -> &'static str {
        if self.program.groups.is_some() { "block.row_end()" } else { "args.rows" }
    }

    /// The conditions under which an access, made at the points of `span`, has an element to touch.
    pub fn reachable(&self, access: &Access, span: Span) -> Vec<String> {
        let mut conditions = self.inside(span);
        conditions.extend(access.values().map(|value| format!("{} >= 0", self.at(value))));
        conditions
    }
}

/// The expression that holds when all of `conditions` do.
pub fn all(conditions: &[String]) -> String {
    if conditions.is_empty() { "true".into() } else { conditions.join(" && ") }
}
