//! Reorders and joins the dimensions of a program, so that its tiles follow the memory and not the declared axes.

use crate::graph::Over;
use crate::program::{Coordinate, Domain, LookupKind, Program, Source, Step, Term, ValueOp};

/// A plane with fewer points than this cannot occupy a block.
const SMALL_PLANE: usize = 1024;
/// Fewer rows than this are not worth tiling if a batch dimension has more.
const FEW_ROWS: usize = 8;

/// One dimension of the domain.
#[derive(Clone, Debug)]
struct Dimension {
    source: Source,
    extent: usize,
    /// The stride of each access, in the order of [`Program::accesses`].
    strides: Vec<usize>,
    /// It is used other than through those strides, so it cannot be joined with another.
    rigid: bool,
    /// It must remain the rows or the columns.
    held: bool,
}

/// The same work over as few dimensions as its strides allow. The columns are those along which the output is
/// contiguous, and the rows those along which an input is, if that differs.
pub(super) fn simplified(program: Program) -> Program {
    let mut batch = dimensions(&program);
    join_contiguous(&mut batch);
    let output = program.loads().count();
    let in_output = |dimension: &Dimension| dimension.strides[output..].iter().copied().max();

    let held_rows = take(&mut batch, |d| (d.held && d.source == Source::Row).then_some(()));
    let columns = take(&mut batch, |d| Some((!d.held, in_output(d))));
    let rows = held_rows.or_else(|| {
        let is_crosswise = |d: &Dimension| {
            columns
                .iter()
                .any(|columns| d.strides.iter().zip(&columns.strides).any(|(&here, &there)| here == 1 && there > 1))
        };
        take(&mut batch, |d| Some((!is_crosswise(d), d.extent < FEW_ROWS, in_output(d))))
    });
    batch.sort_by_key(|dimension| std::cmp::Reverse(in_output(dimension)));

    let extent = |dimension: &Option<Dimension>| dimension.as_ref().map_or(1, |dimension| dimension.extent);
    let mut domain = Domain { batch: Vec::new(), rows: extent(&rows), columns: extent(&columns) };
    let mut places: Vec<(Dimension, Coordinate)> = Vec::new();
    match (rows, columns) {
        (Some(rows), Some(columns))
            if domain.rows.saturating_mul(domain.columns) < SMALL_PLANE
                && !rows.held
                && !columns.held
                && !batch.is_empty() =>
        {
            let (outer, within) =
                (batch.remove(batch.len() - 1), |step| Coordinate { source: Source::Column, steps: vec![step] });
            (domain.rows, domain.columns) = (outer.extent, rows.extent * columns.extent);
            places.push((outer, Source::Row.into()));
            places.push((rows, within(Step::Divide(columns.extent))));
            let cycle = within(Step::Cycle(columns.extent));
            places.push((columns, cycle));
        }
        (rows, columns) => {
            places.extend(rows.map(|rows| (rows, Source::Row.into())));
            places.extend(columns.map(|columns| (columns, Source::Column.into())));
        }
    }
    domain.batch = batch.iter().map(|dimension| dimension.extent).collect();
    places
        .extend(batch.into_iter().enumerate().map(|(position, dimension)| (dimension, Source::Batch(position).into())));
    rewritten(program, domain, &places)
}

/// Removes the dimension with the least key.
fn take<Key: Ord>(dimensions: &mut Vec<Dimension>, key: impl Fn(&Dimension) -> Option<Key>) -> Option<Dimension> {
    let (_, position) = dimensions.iter().enumerate().filter_map(|(position, d)| Some((key(d)?, position))).min()?;
    Some(dimensions.remove(position))
}

fn dimensions(program: &Program) -> Vec<Dimension> {
    let Domain { batch, rows, columns } = &program.domain;
    let batch = batch.iter().enumerate().map(|(position, &extent)| (Source::Batch(position), extent));
    let dimension = |(source, extent)| {
        let folded = program.values.iter().any(|value| match &value.op {
            ValueOp::Reduce(reduce) => source == Source::Column || source == Source::Row && reduce.over == Over::Rows,
            ValueOp::Lookup(lookup) if let LookupKind::CountBelow(_) = lookup.kind => false,
            op => op.joins_points() && source == Source::Column,
        });
        let counted = program.coordinate_values().any(|coordinate| coordinate.source == source);
        let mut coordinates = program.accesses().flat_map(|access| &access.terms).map(|term| &term.coordinate);
        let stepped = coordinates.any(|coordinate| coordinate.source == source && !coordinate.steps.is_empty());
        let shared = extent > 1 && program.stores.iter().any(|store| store.access.stride(source) == 0);
        let held = !matches!(source, Source::Batch(_)) && (folded || shared);
        let strides = program.accesses().map(|access| access.stride(source)).collect();
        Dimension { source, extent, strides, rigid: folded || counted || stepped, held }
    };
    let all = batch.chain([(Source::Row, *rows), (Source::Column, *columns)]).map(dimension);
    all.filter(|dimension| dimension.extent > 1 || dimension.held).collect()
}

fn join_contiguous(dimensions: &mut Vec<Dimension>) {
    let continues = |outer: &Dimension, inner: &Dimension| {
        let free = [outer, inner].iter().all(|dimension| !dimension.rigid && !dimension.held);
        free && outer
            .strides
            .iter()
            .zip(&inner.strides)
            .all(|(&outer, stride)| stride.checked_mul(inner.extent) == Some(outer))
    };
    loop {
        let count = dimensions.len();
        let mut pairs = (0..count).flat_map(|outer| (0..count).map(move |inner| (outer, inner)));
        let Some((outer, inner)) = pairs.find(|&(a, b)| a != b && continues(&dimensions[a], &dimensions[b])) else {
            return;
        };
        dimensions[inner].extent *= dimensions[outer].extent;
        dimensions.remove(outer);
    }
}

/// The program over `domain`, in which each of the dimensions that remain is at the coordinate beside it.
fn rewritten(program: Program, domain: Domain, places: &[(Dimension, Coordinate)]) -> Program {
    let is_dimension = |source| matches!(source, Source::Batch(_) | Source::Row | Source::Column);
    let moved = |old: &Coordinate| match places.iter().find(|(dimension, _)| dimension.source == old.source) {
        Some((_, new)) => Coordinate { source: new.source, steps: [&new.steps[..], &old.steps].concat() },
        // A dimension of extent 1 is gone, and its only position is 0.
        None if old.source == Source::Column => Coordinate { source: Source::Column, steps: vec![Step::Cycle(1)] },
        None if is_dimension(old.source) => Coordinate { source: Source::Row, steps: vec![Step::Cycle(1)] },
        None => old.clone(),
    };
    let mut program = Program { domain, ..program };
    let remains = |source| !is_dimension(source) || places.iter().any(|(dimension, _)| dimension.source == source);
    program.for_each_access(|access| access.terms.retain(|term| remains(term.coordinate.source)));
    program.for_each_coordinate(|coordinate| *coordinate = moved(coordinate));
    program.for_each_access(|access| rejoin_plane(&mut access.terms));
    program
}

/// Replaces a column's quotient and remainder by the column itself, where the strides say that it was never split.
fn rejoin_plane(terms: &mut Vec<Term>) {
    let find = |step: Step| {
        terms.iter().position(|term| term.coordinate.source == Source::Column && term.coordinate.steps == [step])
    };
    let halves = terms.iter().find_map(|term| {
        let [Step::Cycle(width)] = term.coordinate.steps[..] else { return None };
        let (quotient, remainder) = (find(Step::Divide(width))?, find(Step::Cycle(width))?);
        (terms[remainder].stride.checked_mul(width) == Some(terms[quotient].stride)).then_some((quotient, remainder))
    });
    if let Some((quotient, remainder)) = halves {
        terms[remainder].coordinate.steps.clear();
        terms.remove(quotient);
    }
}
