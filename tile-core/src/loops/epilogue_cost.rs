//! What an epilogue weighs in the cost model of any main loop.

use crate::element::ElementType;
use crate::graph::Over;
use crate::program::{Access, Program, Span, Step, Value, ValueOp};
use crate::scalar::{Reduction, ScalarOp};

/// What an epilogue costs at each point of the domain.
#[derive(Clone, Copy, Debug)]
pub struct EpilogueCost {
    /// Issue slots.
    pub instructions: f64,
    /// The reductions over rows, each of which gives a value for every column.
    pub column_reductions: f64,
    /// Bytes of device memory.
    pub bytes: f64,
    /// Those of them that are loaded, and stored.
    pub loaded_bytes: f64,
    pub stored_bytes: f64,
}

impl EpilogueCost {
    pub fn of(program: &Program) -> Self {
        let spans = program.spans();
        let size =
            |access: &Access| if access.span(&spans) == Span::FULL { access.element.bytes() as f64 } else { 0.0 };
        // What repeats along the columns is fetched about every other time.
        let repeats =
            |access: &Access| access.terms.iter().any(|term| matches!(term.coordinate.steps[..], [Step::Cycle(_)]));
        let loaded_bytes: f64 =
            program.loads().map(|access| size(access) * if repeats(access) { 0.5 } else { 1.0 }).sum();
        let stored_bytes: f64 = program.stores.iter().map(|store| size(&store.access)).sum();
        let bytes = loaded_bytes + stored_bytes;
        let column_reductions = program.reductions().filter(|(_, reduce)| reduce.over == Over::Rows).count() as f64;
        Self {
            instructions: instructions(program, &spans) + 0.5 * bytes,
            column_reductions,
            bytes,
            loaded_bytes,
            stored_bytes,
        }
    }
}

/// The issue slots that a program's arithmetic takes for each point.
fn instructions(program: &Program, spans: &[Span]) -> f64 {
    let cost = |(value, span): (&Value, &Span)| match &value.op {
        ValueOp::Reduce(reduce) => match reduce.kind {
            Reduction::Pick => 0.5,
            Reduction::Sum | Reduction::Max | Reduction::Min => 2.0,
            Reduction::ArgMax | Reduction::ArgMin if reduce.over == Over::Columns => 4.5,
            Reduction::ArgMax | Reduction::ArgMin | Reduction::LogSumExp => 7.0,
        },
        ValueOp::Scan(..) => 6.0,
        ValueOp::Top(top) => 4.0 * (1 + top.count) as f64,
        _ if *span == Span::FULL => issue_slots(value),
        _ => 0.0,
    };
    program.values.iter().zip(spans).map(cost).sum()
}

/// The issue slots of a scalar operation; none for any other value.
pub fn issue_slots(value: &Value) -> f64 {
    let ValueOp::Map(op, precision, _) = &value.op else { return 0.0 };
    match op {
        _ if op.is_approximated(value.element, *precision) => 4.0,
        _ if op.header(value.element, *precision) != "math/basic.h" => 20.0,
        ScalarOp::Div | ScalarOp::Rem | ScalarOp::Sqrt => 10.0,
        ScalarOp::MulAdd => 1.2,
        ScalarOp::Neg | ScalarOp::Abs if value.element.is_float() => 0.0,
        _ if value.element == ElementType::I64 => 2.0,
        _ => 0.8,
    }
}
