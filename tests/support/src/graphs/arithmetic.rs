//! The results that the manual allows for each scalar operation and reduction.

use tile_runtime::element::{ElementType, Number};
use tile_runtime::scalar::{Reduction, ScalarOp};

use super::interval::{Interval, LEAST_NORMAL, ROUNDING, Sum};
use super::latitude::Latitude;
use crate::{Tolerance, philox};

const FAST_ERROR: f64 = 1.0 / 65_536.0;

/// The relative error of a function: 4 ulp, if it is exact.
fn function_error(latitude: Latitude) -> f64 {
    if latitude.is_fast { FAST_ERROR } else { 8.0 * ROUNDING }
}

/// An operation that gives `element`. An `f64` has enough bits that rounding its result again is correct rounding.
pub fn scalar(op: ScalarOp, element: ElementType, [a, b, c]: [Interval; 3], latitude: Latitude) -> Interval {
    let rounded = |exact: Interval| if element.is_float() { exact.rounded() } else { exact };
    let function = |function: fn(f64) -> f64| a.map(function).approximated(function_error(latitude));
    match op {
        // The bounds of products that share an accumulator allow for its roundings, but not for one fewer.
        ScalarOp::Add if latitude.may_share_sum => a.zip(b, |a, b| a + b).widened(ROUNDING, 0.0),
        ScalarOp::Add => rounded(a.zip(b, |a, b| a + b)),
        ScalarOp::Sub => rounded(a.zip(b, |a, b| a - b)),
        ScalarOp::Mul => {
            let exact = a.zip(b, |a, b| a * b);
            if latitude.may_fuse { exact.or(exact.rounded()) } else { rounded(exact) }
        }
        ScalarOp::Div => quotient(a, b, latitude),
        ScalarOp::Recip => quotient(Interval::exactly(1.0), a, latitude),
        ScalarOp::Sqrt => a.map(f64::sqrt).rounded(),
        ScalarOp::Maximum => a.zip(b, f64::max),
        ScalarOp::Minimum => a.zip(b, f64::min),
        ScalarOp::Neg => a.map(|x| -x),
        ScalarOp::Abs => a.map(f64::abs),
        ScalarOp::Floor => a.map(f64::floor),
        ScalarOp::Ceil => a.map(f64::ceil),
        ScalarOp::RoundTiesEven => a.map(f64::round_ties_even),
        ScalarOp::Exp if latitude.is_fast => function(f64::exp).or_flushed(LEAST_NORMAL),
        ScalarOp::Exp => function(f64::exp),
        ScalarOp::Rsqrt => function(|x| x.sqrt().recip()),
        ScalarOp::Tanh => function(f64::tanh),
        ScalarOp::Erf => function(libm::erf),
        ScalarOp::Ln => function(f64::ln),
        ScalarOp::Ln1p => function(f64::ln_1p),
        ScalarOp::Lt => {
            let may_hold = a.has_numbers() && b.has_numbers() && a.low < b.high;
            let may_fail = a.nan || b.nan || a.high >= b.low;
            Interval { low: f64::from(!may_fail), high: f64::from(may_hold), nan: false }
        }
        // These are generated only on integers that are known exactly.
        ScalarOp::Le => a.zip(b, |a, b| f64::from(a <= b)),
        ScalarOp::Gt => a.zip(b, |a, b| f64::from(a > b)),
        ScalarOp::Ge => a.zip(b, |a, b| f64::from(a >= b)),
        ScalarOp::Ne => a.zip(b, |a, b| f64::from(a != b)),
        ScalarOp::And if element.is_integer() => a.zip(b, |a, b| (a as i64 & b as i64) as f64),
        ScalarOp::Philox => Interval::exactly(philox::word(a.low as i64, b.low as i64, c.low as i64).into()),
        ScalarOp::Shr => a.zip(b, |a, b| (a as i64 >> b as i64) as f64),
        ScalarOp::Cast if element == ElementType::U32 => a.map(|integer| f64::from(integer as i64 as u32)),
        ScalarOp::And => a.zip(b, f64::min),
        ScalarOp::Or => a.zip(b, f64::max),
        ScalarOp::Select if a.is_point() => [c, b][a.low as usize],
        ScalarOp::Select => b.or(c),
        ScalarOp::Cast => {
            let (cast, ulp) = (|x| Number::from_f64(element, x).to_f64(), Tolerance::ulp(element));
            let numbers = Interval { nan: false, ..a }.map(cast);
            let written = if a.nan { numbers.or(Interval::exactly(cast(f64::NAN))) } else { numbers };
            if latitude.may_round_early { written.or(a.widened(0.51 * ulp.relative, ulp.absolute)) } else { written }
        }
        _ => unreachable!("{op:?} is not generated"),
    }
}

fn quotient(a: Interval, b: Interval, latitude: Latitude) -> Interval {
    let exact = a.zip(b, |a, b| a / b);
    let nearest = exact.rounded();
    let is_representable = a.is_point() && b.is_point() && nearest.is_point() && nearest.low * b.low == a.low;
    match () {
        () if latitude.is_logistic && b.high * (1.0 + FAST_ERROR) * LEAST_NORMAL > 1.0 => {
            exact.approximated(FAST_ERROR).or(a.zip(Interval::ZERO, |a, zero| a * zero))
        }
        () if latitude.is_fast && !is_representable => exact.approximated(FAST_ERROR),
        () => nearest,
    }
}

/// A reduction of `values` of type `element`.
pub fn reduce(kind: Reduction, element: ElementType, values: &[Interval], latitude: Latitude) -> Interval {
    let fold = |start: Number, pick: fn(f64, f64) -> f64| {
        values.iter().fold(Interval::exactly(start.to_f64()), |all, &x| all.zip(x, pick))
    };
    let summing = if element.is_float() { ROUNDING * (values.len() + 1) as f64 } else { 0.0 };
    match kind {
        Reduction::Sum => {
            let mut sum = Sum::EMPTY;
            values.iter().for_each(|&value| sum.add(value));
            sum.finish(summing)
        }
        Reduction::Max => fold(Number::lowest(element), f64::max),
        Reduction::Min => fold(Number::highest(element), f64::min),
        Reduction::ArgMax => Interval::argmax(values),
        Reduction::ArgMin => Interval::argmax(&values.iter().map(|x| x.map(|x| -x)).collect::<Vec<_>>()),
        Reduction::LogSumExp => {
            let largest = fold(Number::lowest(element), f64::max);
            let at = |top: f64, end: fn(&Interval) -> f64| match top.is_finite() {
                true => top + values.iter().map(|x| (end(x) - top).exp()).sum::<f64>().ln(),
                false => top,
            };
            let exact = Interval { low: at(largest.low, |x| x.low), high: at(largest.high, |x| x.high), ..largest };
            // A term passes through a few exponentials as parts are merged, and the logarithm is below 16.
            exact.widened(8.0 * ROUNDING, summing + 32.0 * function_error(latitude))
        }
        Reduction::Pick => unreachable!("a pick has positions"),
    }
}
