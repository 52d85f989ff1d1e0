//! The code for one value or one store, at the fragment's element `i`, `j`.

use super::Phases;
use super::address::all;
use crate::element::ElementType;
use crate::emit::{Code, KernelBuilder};
use crate::layout::Holder;
use crate::program::{
    Access, Buffer, Coordinate, Grain, Link, LookupKind, Program, Source, Span, Store, ValueId, ValueOp,
};
use crate::scalar::{Precision, ScalarOp};

/// The expression for a scalar operation, whose header becomes part of the source.
pub fn apply(
    op: ScalarOp,
    result: ElementType,
    operands: &[(ElementType, &str)],
    precision: Precision,
    builder: &mut KernelBuilder,
) -> String {
    builder.include(op.header(result, precision));
    op.device_expression(result, operands, precision)
}

/// Passes an extent, which a class gives as its position among those of the launch.
pub fn pass_extent(position: usize, builder: &mut KernelBuilder) -> String {
    builder.pass_size(&format!("extent{position}"), move |call| {
        call.programs.iter().flat_map(Program::extents).nth(position).expect("a program has the values of its class")
    })
}

/// The expression for a constant, an argument or a scalar operation, given the `name` of each operand.
pub fn pure_expression(
    program: &Program,
    id: ValueId,
    name: impl Fn(ValueId) -> String,
    builder: &mut KernelBuilder,
) -> String {
    match &program[id].op {
        ValueOp::Constant(number) => number.device_literal(),
        ValueOp::Extent(position) => pass_extent(*position, builder),
        ValueOp::Number(position) => builder.pass_number(*position),
        ValueOp::Map(op, precision, operands) => {
            let names: Vec<String> = operands.iter().map(|&operand| name(operand)).collect();
            let elements = operands.iter().map(|&operand| program[operand].element);
            let operands: Vec<_> = elements.zip(names.iter().map(String::as_str)).collect();
            apply(*op, program[id].element, &operands, *precision, builder)
        }
        _ => unreachable!("any other value depends on the point"),
    }
}

/// The expression for a link's register at the element `i`, `j`.
fn register(link: Link) -> String {
    match link {
        Link::Operand(position) => format!("source.operands[{position}][i][j]"),
        Link::Rescale => "source.rescale[i]".into(),
        Link::State(position) => format!("source.states[{position}][i]"),
        Link::Limit => "source.limit[i]".into(),
        Link::Unsettled => "source.unsettled[i]".into(),
        Link::Sums => "source.sums[i][j]".into(),
        Link::Input(position) => format!("source.inputs[{position}]"),
        Link::Output(position) => format!("source.outputs[{position}]"),
    }
}

impl Phases<'_> {
    /// The expression that reads a value which has been computed.
    pub(super) fn at(&self, id: ValueId) -> String {
        let span = self.spans[id.0];
        if self.is_fine(id) || span == Span::UNIFORM {
            return format!("v{}", id.0);
        }
        format!("{}v{}{}", if self.is_of_item(id) { "item." } else { "" }, id.0, self.coarse_index(span))
    }

    /// Whether a value is computed as a work item begins, and lasts through its tiles.
    pub(super) fn is_of_item(&self, id: ValueId) -> bool {
        self.levels[id.0] == 0 && self.spans[id.0].columns == Grain::Whole && !self.is_linked[id.0]
    }

    /// The declaration of a coarse value.
    pub(super) fn declaration(&self, id: ValueId) -> String {
        let (span, element) = (self.spans[id.0], self.program[id].element);
        let ([rows, columns], _) = self.coarse_shape(span);
        if span == Span::UNIFORM {
            format!("{element} v{};", id.0)
        } else {
            format!("{element} v{}[{rows}][{columns}];", id.0)
        }
    }

    /// The subscripts of the element `i`, `j` in the array of a coarse value.
    pub(super) fn coarse_index(&self, span: Span) -> String {
        let row = if span.rows == Grain::Whole { "0" } else { "i" };
        match self.coarse_shape(span) {
            ([_, 1], _) => format!("[{row}][0]"),
            (_, run) => format!("[{row}][j / {run}]"),
        }
    }

    /// Whether a value is a row's or a column's position, and below 2³⁰.
    fn is_short_position(&self, id: ValueId) -> bool {
        let domain = &self.program.domain;
        let ValueOp::Coordinate(coordinate) = &self.program[id].op else { return false };
        domain.rows.max(domain.columns) < 1 << 30 && matches!(coordinate.source, Source::Row | Source::Column)
    }

    /// The expression for `id`, if it is the `f32` of `from`, and that is a row's position less a column's or the reverse.
    /// It adds a constant to what the thread's first element has, so the compiler sees which elements are equal.
    fn float_distance(&self, id: ValueId, from: ValueId) -> Option<String> {
        let (program, domain) = (self.program, &self.program.domain);
        let ValueOp::Map(ScalarOp::Sub, _, terms) = &program[from].op else { return None };
        let parts = |id: ValueId| match &program[id].op {
            ValueOp::Coordinate(at) if *at == Source::Row.into() => Some(("row", "Rows::offset(i)")),
            ValueOp::Coordinate(at) if *at == Source::Column.into() => Some(("column", "Columns::offset(j)")),
            _ => None,
        };
        let ((a, a_offset), (b, b_offset)) = (parts(terms[0])?, parts(terms[1])?);
        let is_exact = program[id].element == ElementType::F32 && domain.rows.max(domain.columns) < 1 << 24;
        is_exact.then(|| format!("(void({}), f32(i32({a}) - i32({b})) + f32({a_offset} - {b_offset}))", self.at(from)))
    }

    /// A column's position in a program that draws random numbers, written so that the compiler sees which of a thread's
    /// neighbours share a counter. Every tile starts at a multiple of 4.
    fn column_of_draws(&self, at: &Coordinate) -> Option<String> {
        let draws = self.program.values.iter().any(|value| matches!(value.op, ValueOp::Map(ScalarOp::Philox, ..)));
        let bits = self.layout.columns.adjacent().trailing_zeros().min(2);
        (draws && bits > 0 && *at == Source::Column.into()).then(|| {
            format!(
                "((column >> {bits}) + (Columns::offset(j) >> {bits}) << {bits} | Columns::offset(j) % {})",
                1 << bits
            )
        })
    }

    /// The expression that computes a value from its operands.
    pub(super) fn expression(&self, id: ValueId, builder: &mut KernelBuilder) -> String {
        let span = self.spans[id.0];
        match &self.program[id].op {
            ValueOp::Coordinate(at) if let Some(column) = self.column_of_draws(at) => column,
            // Saying that a coordinate fits in 32 bits lets the compiler compare it in one instruction.
            ValueOp::Coordinate(coordinate) if self.is_short_position(id) => {
                format!("i64(i32({}))", self.coordinate(coordinate))
            }
            // The distance between two fits too, and then takes fewer registers and a cheaper cast to a float.
            ValueOp::Map(ScalarOp::Sub, _, operands) if operands.iter().all(|&id| self.is_short_position(id)) => {
                format!("i64(i32({}) - i32({}))", self.at(operands[0]), self.at(operands[1]))
            }
            ValueOp::Map(ScalarOp::Cast, _, from) if let Some(distance) = self.float_distance(id, from[0]) => distance,
            ValueOp::Coordinate(coordinate) => self.coordinate(coordinate),
            ValueOp::Load(Access { buffer: Buffer::Link(link), .. }) => register(*link),
            ValueOp::Load(access) => {
                format!("load_if({}, {})", all(&self.reachable(access, span)), self.pointer(access, builder))
            }
            ValueOp::Scan(..) => Self::scanned(id),
            ValueOp::Lookup(lookup) if let LookupKind::CountBelow(limit) = lookup.kind => {
                self.count_below(lookup, limit, builder)
            }
            ValueOp::Accumulator(_) | ValueOp::Lookup(_) => unreachable!("a sweep gets the sums of each step"),
            ValueOp::Top(_) | ValueOp::TopPositions(_) | ValueOp::Cutoff(_) | ValueOp::Sorted(_) => {
                unreachable!("it is only stored")
            }
            ValueOp::Constant(_) | ValueOp::Extent(_) | ValueOp::Number(_) | ValueOp::Map(..) => {
                pure_expression(self.program, id, |operand| self.at(operand), builder)
            }
            ValueOp::Reduce(_) => format!("{}.finish()", self.running("state", id)),
            ValueOp::CheckedIndex { index, extent, parameter } => {
                let extent = pass_extent(*extent, builder);
                let fault = builder.pass_fault(*parameter);
                format!("checked_index({}, {extent}, {}, {fault})", self.at(*index), all(&self.has_point(span)))
            }
            ValueOp::SwapColumns(input, width) => {
                let (holder, block) = self.swap(*width).expect("`Phases::new` refuses other swaps");
                let name = if self.is_fine(*input) { format!("kept{}[i][j]", input.0) } else { self.at(*input) };
                match holder {
                    Holder::Lane(mask) => format!("shuffle({name}, block.lane ^ {mask})"),
                    _ => format!("[&](int j) {{ return {name}; }}(swapped<{}>(j))", block.registers()),
                }
            }
        }
    }

    /// Computes the coarse values whose level `wanted` picks, and makes the stores that they complete. It is also told
    /// whether each is [of the work item](Self::is_of_item).
    pub(super) fn emit_coarse(
        &self,
        wanted: impl Fn(usize, bool) -> bool,
        builder: &mut KernelBuilder,
        code: &mut Code,
    ) {
        let is_computed = |id: ValueId| self.program.top_of(id).is_none();
        for id in self
            .program
            .ids()
            .filter(|&id| !self.is_fine(id) && is_computed(id) && wanted(self.levels[id.0], self.is_of_item(id)))
        {
            let (span, expression) = (self.spans[id.0], self.expression(id, builder));
            if !self.is_of_item(id) {
                code.line(&self.declaration(id));
            }
            let statement = format!("{} = {expression};", self.at(id));
            if span == Span::UNIFORM { code.line(&statement) } else { self.for_each(span, &statement, code) }
        }
        for store in self.program.stores.iter().filter(|store| is_computed(store.value)) {
            let span = self.store_span(store);
            let is_of_item = span.columns == Grain::Whole
                && store.access.link().is_none()
                && store.values().all(|id| self.is_of_item(id));
            if span.columns != Grain::EACH && wanted(self.store_level(store), is_of_item) {
                self.for_each(span, &self.store(store, &self.at(store.value), builder), code);
            }
        }
    }

    /// Runs `statement` once for each entry of a coarse span's array, with `i` and `j` at its first element.
    pub(super) fn for_each(&self, span: Span, statement: &str, code: &mut Code) {
        let ([rows, columns], run) = self.coarse_shape(span);
        let across = span.columns != Grain::Whole;
        code.unrolled("i", rows, 1);
        if across {
            code.unrolled("j", columns * run, run);
        }
        code.line(statement);
        code.close(1 + usize::from(across));
    }

    /// The statement that writes `value`, if this element is the first of those that share its address.
    pub(super) fn store(&self, store: &Store, value: &str, builder: &mut KernelBuilder) -> String {
        if let Some(link) = store.access.link() {
            return format!("{} = {value};", register(link));
        }
        let mut conditions = self.reachable(&store.access, self.store_span(store));
        let shared = store.access.span(&self.program.spans());
        let partial = store.access.terms.iter().any(|term| term.coordinate.source == Source::ColumnPart);
        match shared.rows {
            Grain::EACH => {}
            Grain::Run(width) => conditions.push(format!("u64(row + Rows::offset(i)) % {width} == 0")),
            Grain::Whole => conditions.push("row + Rows::offset(i) == 0".into()),
        }
        match shared.columns {
            Grain::EACH => {}
            Grain::Run(width) => conditions.push(format!("u64(column + Columns::offset(j)) % {width} == 0")),
            Grain::Whole if self.store_span(store).columns != Grain::Whole => {
                conditions.push("column + Columns::offset(j) == 0".into());
            }
            Grain::Whole if partial => conditions.push("thread_column == 0 && first_column < args.columns".into()),
            Grain::Whole => conditions.push("first_column + thread_column == 0".into()),
        }
        format!("if ({}) *({}) = {value};", all(&conditions), self.pointer(&store.access, builder))
    }
}
