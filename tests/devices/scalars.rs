//! Every scalar operation and cast, against `f64` and integer references, within its stated precision.

use rand::Rng;
use tile_runtime::element::{Element, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, Number, bf16, f16};
use tile_runtime::graph::{Axis, Graph, Node, NodeId, Op, Parameter, Role, Store};
use tile_runtime::prelude::{Dim, In, Out, tile_kernel};
use tile_runtime::scalar::{Precision, ScalarOp};
use tile_runtime::{Argument, Device, Kernel, Result, Target, Tensor};
use tile_support::harness::skip;
use tile_support::{Random, device_tests, formats};

device_tests![
    exact_f32_functions_are_within_four_ulp,
    f64_functions_are_within_four_ulp,
    fast_functions_keep_sixteen_bits,
    fast_division_and_roots_are_exact_where_they_can_be,
    an_exponential_overflows_before_it_is_added_to,
    integers_wrap_as_in_a_release_build,
    every_code_of_each_narrow_float_widens_exactly,
    narrowing_rounds_once_to_nearest_even,
    floats_become_integers_as_in_rust,
];

/// The emulated targets differ in no scalar code, so one stands for all.
fn skip_repeated_emulation(device: &Device) {
    if device.to_string().contains("emulated") && device.target() != Target::Gfx942 {
        skip("the emulated Gfx942 runs the same code");
    }
}

/// Each of `ops` on the leading `operands`, in one kernel.
fn apply<A: Element, R: Element>(
    device: &Device,
    ops: &[ScalarOp],
    math: Precision,
    operands: &[&[A]],
) -> Result<Vec<Vec<R>>> {
    let mut graph =
        Graph { name: "scalars".into(), axis_names: vec!["N".into()], math: Some(math), ..Graph::default() };
    let loads = (0..operands.len()).map(|at| (Role::In, A::TYPE, Op::Load(at)));
    let maps = ops.iter().map(|&op| (Role::Out, R::TYPE, Op::Map(op, (0..op.arity()).map(NodeId).collect())));
    for (position, (role, element, op)) in loads.chain(maps).enumerate() {
        graph.parameters.push(Parameter { name: format!("p{position}"), role, element, shape: vec![Axis::Named(0)] });
        graph.nodes.push(Node { op, element, shape: vec![Axis::One, Axis::Named(0)] });
        graph.stores.extend((role == Role::Out).then_some(Store {
            parameter: position,
            value: NodeId(position),
            scatter: None,
            accumulates: false,
        }));
    }
    let count = operands[0].len();
    let inputs = operands.iter().map(|values| device.tensor(values, [count])).collect::<Result<Vec<_>>>()?;
    let mut outputs = ops.iter().map(|_| device.zeros::<R>([count])).collect::<Result<Vec<Tensor<R>>>>()?;
    let mut arguments: Vec<Argument> = inputs.iter().map(|input| Argument::input(input)).collect();
    arguments.extend(outputs.iter_mut().map(|output| Argument::output(output)));
    Kernel::new(graph).launch(device, &mut arguments)?;
    drop(arguments);
    outputs.iter().map(|output| output.to_vec()).collect()
}

/// The operation in `f64`, and whether a device must round it correctly.
fn reference(op: ScalarOp, [x, y, z]: [f64; 3]) -> Option<(f64, bool)> {
    use ScalarOp::*;
    let keeping_nan = |result| if x.is_nan() || y.is_nan() { f64::NAN } else { result };
    let rounded = match op {
        Add => Some(x + y),
        Sub => Some(x - y),
        Mul => Some(x * y),
        Div => Some(x / y),
        Rem => Some(libm::fmod(x, y)),
        Neg => Some(-x),
        Min => Some(libm::fmin(x, y)),
        Max => Some(libm::fmax(x, y)),
        Minimum => Some(keeping_nan(libm::fmin(x, y))),
        Maximum => Some(keeping_nan(libm::fmax(x, y))),
        Abs => Some(x.abs()),
        Signum => Some(x.signum()),
        Copysign => Some(libm::copysign(x, y)),
        Floor => Some(libm::floor(x)),
        Ceil => Some(libm::ceil(x)),
        Round => Some(libm::round(x)),
        RoundTiesEven => Some(libm::rint(x)),
        Trunc => Some(libm::trunc(x)),
        Recip | FlushingRecip => Some(1.0 / x),
        Sqrt => Some(libm::sqrt(x)),
        _ => None,
    };
    let approximate = || {
        Some(match op {
            MulAdd => libm::fma(x, y, z),
            Rsqrt => 1.0 / libm::sqrt(x),
            Cbrt => libm::cbrt(x),
            Hypot => libm::hypot(x, y),
            Powf => libm::pow(x, y),
            Exp => libm::exp(x),
            Exp2 => libm::exp2(x),
            ExpM1 => libm::expm1(x),
            Ln => libm::log(x),
            Log2 => libm::log2(x),
            Log10 => libm::log10(x),
            Ln1p => libm::log1p(x),
            Sinh => libm::sinh(x),
            Cosh => libm::cosh(x),
            Tanh => libm::tanh(x),
            Asinh => libm::asinh(x),
            Acosh if x < 1.0 => f64::NAN,
            Acosh => libm::acosh(x),
            Atanh => libm::atanh(x),
            Erf => libm::erf(x),
            Sin => libm::sin(x),
            Cos => libm::cos(x),
            Tan => libm::tan(x),
            Asin => libm::asin(x),
            Acos => libm::acos(x),
            Atan => libm::atan(x),
            Atan2 => libm::atan2(x, y),
            _ => return None,
        })
    };
    rounded.map(|value| (value, true)).or_else(|| Some((approximate()?, false)))
}

/// Every pair of edge values, then random ones: of any bits, near 1, and of each size at which functions change form.
fn float_operands<T: Element>(device: &Device) -> [Vec<T>; 3] {
    let edges = [
        0.0,
        1.0,
        0.5,
        2.0,
        2.5,
        3.0,
        1e-3,
        88.5,
        89.3,
        104.0,
        709.5,
        710.3,
        745.0,
        1e-44,
        5e-324,
        3.4e38,
        f64::MAX,
        f64::INFINITY,
    ];
    let edges: Vec<f64> = edges.into_iter().flat_map(|edge| [edge, -edge]).chain([f64::NAN]).collect();
    let count = if device.cuda_stream().is_some() { 100_000 } else { 6000 };
    [0, 1, 2].map(|position| {
        let mut random = Random::new(position).0;
        let pairs = (0..edges.len().pow(2))
            .map(|pair| edges[if position == 0 { pair / edges.len() } else { pair % edges.len() }]);
        let drawn = (0..count).map(|_| match random.random_range(0..8) {
            0 | 1 => T::from_raw(random.random()).to_f64(),
            2 => 1.0 + random.random_range(-1.0..1.0) * 0.5_f64.powi(random.random_range(0..20)),
            3 => random.random_range(-1.0..1.0) * 2_f64.powi(random.random_range(-30..40)),
            size => random.random_range(-1.0..1.0) * [1.0, 5.0, 90.0, 750.0][size - 4],
        });
        pairs.chain(drawn).map(|value| T::from_f64(if value.is_nan() { f64::NAN } else { value })).collect()
    })
}

/// Panics with the worst case of each operation whose `error` of (operands, found, expected, is rounded) passes 1.
fn check_floats<T: Element>(
    device: &Device,
    math: Precision,
    ops: &[ScalarOp],
    error: impl Fn([f64; 3], f64, f64, bool) -> f64,
) -> Result<()> {
    skip_repeated_emulation(device);
    let (operands, mut failures) = (float_operands::<T>(device), Vec::new());
    for ops in ops.chunks(8) {
        for (&op, results) in ops.iter().zip(apply::<T, T>(device, ops, math, &operands.each_ref().map(Vec::as_slice))?)
        {
            let cases = results.iter().enumerate().map(|(at, found)| {
                let inputs =
                    [0, 1, 2].map(|operand| if operand < op.arity() { operands[operand][at].to_f64() } else { 1.0 });
                let (found, (expected, is_rounded)) = (found.to_f64(), reference(op, inputs).expect("it has one"));
                let is_same = T::from_f64(expected).to_f64() == found || (found.is_nan() && expected.is_nan());
                (if is_same { 0.0 } else { error(inputs, found, expected, is_rounded).abs() }, inputs, found, expected)
            });
            let (worst, inputs, found, expected) =
                cases.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are operands");
            if worst > 1.0 || worst.is_nan() {
                failures
                    .push(format!("{op:?} of {inputs:?} is {found:e}, not {expected:e}: {worst:.2} times the bound"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn check_exact<T: Element>(device: &Device, mantissa_bits: i32, least_exponent: i32) -> Result<()> {
    let has_float_result = |op: &ScalarOp| {
        op.evaluate(T::TYPE, &vec![Number::zero(T::TYPE); op.arity()]).is_some_and(|result| result.element == T::TYPE)
    };
    let ops: Vec<ScalarOp> = ScalarOp::ARITHMETIC.iter().copied().filter(has_float_result).collect();
    check_floats::<T>(device, Precision::Exact, &ops, |_, found, expected, is_rounded| {
        let ulp = libm::ldexp(1.0, libm::ilogb(expected).clamp(least_exponent, 1023) - mantissa_bits);
        (found - expected) / ulp / if is_rounded { 0.0 } else { 4.0 }
    })
}

fn exact_f32_functions_are_within_four_ulp(device: &Device) -> Result<()> {
    check_exact::<f32>(device, 23, -126)
}

fn f64_functions_are_within_four_ulp(device: &Device) -> Result<()> {
    check_exact::<f64>(device, 52, -1022)
}

fn fast_functions_keep_sixteen_bits(device: &Device) -> Result<()> {
    use ScalarOp::*;
    let relative =
        |found: f64, expected: f64, least: f64| (found - expected) / (expected.abs() * 0.5_f64.powi(16)).max(least);
    // A subnormal result has fewer bits, and may be off by one of them.
    let ops = [Div, Recip, Sqrt, Rsqrt, Ln, Log2, Log10, Ln1p, Tanh, Erf];
    check_floats::<f32>(device, Precision::Fast, &ops, |_, found, expected, _| {
        relative(found, expected, 0.5_f64.powi(149))
    })?;
    check_floats::<f32>(device, Precision::Fast, &[Exp, Exp2], |_, found, expected, _| {
        relative(found, expected, if found == 0.0 { f32::MIN_POSITIVE.into() } else { 0.5_f64.powi(149) })
    })
}

fn fast_division_and_roots_are_exact_where_they_can_be(device: &Device) -> Result<()> {
    skip_repeated_emulation(device);
    let mut random = Random::new(3).0;
    // Twelve bits each, so that their products are exact.
    let mut factor = |exponents| random.random_range(-4095..4096) as f32 * 2_f32.powi(random.random_range(exponents));
    let (quotients, divisors): (Vec<f32>, Vec<f32>) = (0..20_000)
        .map(|n| [(factor(-60..50), factor(-60..50)), (factor(20..100), factor(-126..-100) / 1024.0)][n % 2])
        .filter(|&(_, divisor)| divisor != 0.0)
        .unzip();
    let dividends: Vec<f32> = quotients.iter().zip(&divisors).map(|(quotient, divisor)| quotient * divisor).collect();
    let found = apply::<f32, f32>(device, &[ScalarOp::Div], Precision::Fast, &[&dividends, &divisors])?.remove(0);
    for ((found, quotient), divisor) in found.iter().zip(&quotients).zip(&divisors) {
        assert_eq!(found.to_bits(), quotient.to_bits(), "{quotient:e} times and over {divisor:e} is {found:e}");
    }
    let roots: Vec<f32> = (0..4096).map(|n| n as f32 * 2_f32.powi(n % 120 - 74)).collect();
    let squares: Vec<f32> = roots.iter().map(|root| root * root).collect();
    assert_eq!(apply::<f32, f32>(device, &[ScalarOp::Sqrt], Precision::Fast, &[&squares])?[0], roots);
    Ok(())
}

#[tile_kernel]
fn exponential_minus<N: Dim>(x: In<f32, (N,)>, subtracted: In<f32, (N,)>, y: Out<f32, (N,)>) {
    y.store(x.exp() - subtracted);
}

fn an_exponential_overflows_before_it_is_added_to(device: &Device) -> Result<()> {
    let (x, subtracted) =
        (device.tensor(&[f32::INFINITY, 89.0], [2])?, device.tensor(&[f32::INFINITY, f32::MAX], [2])?);
    let mut y = device.zeros([2])?;
    exponential_minus(device, &x, &subtracted, &mut y)?;
    let y = y.to_vec()?;
    assert!(y[0].is_nan() && y[1] == f32::INFINITY, "{y:?}");
    Ok(())
}

fn integers_wrap_as_in_a_release_build(device: &Device) -> Result<()> {
    fn check<T: Element>(device: &Device) -> Result<()> {
        use ScalarOp::*;
        let bits = 8 * size_of::<T>() as i128;
        let edges = [0, 1, -1, 2, 7, -7, 33, 100, 1 << (bits - 1), (1 << (bits - 1)) - 1]
            .map(|edge: i128| T::from_i64(edge as i64));
        let (left, right): (Vec<T>, Vec<T>) = edges.iter().flat_map(|&a| edges.map(|b| (a, b))).unzip();
        type Reference = fn(i128, i128, i128) -> i128;
        let table: [(ScalarOp, Reference); 16] = [
            (Add, |a, b, _| a + b),
            (Sub, |a, b, _| a - b),
            (Mul, |a, b, _| a * b),
            (Div, |a, b, _| a.checked_div(b).unwrap_or(0)),
            (Rem, |a, b, _| a.checked_rem(b).unwrap_or(0)),
            (Neg, |a, _, _| -a),
            (And, |a, b, _| a & b),
            (Or, |a, b, _| a | b),
            (Xor, |a, b, _| a ^ b),
            (Not, |a, _, _| !a),
            (Shl, |a, b, bits| a << b.rem_euclid(bits)),
            (Shr, |a, b, bits| a >> b.rem_euclid(bits)),
            (Min, |a, b, _| a.min(b)),
            (Maximum, |a, b, _| a.max(b)),
            (Abs, |a, _, _| a.abs()),
            (Signum, |a, _, _| a.signum()),
        ];
        let results = apply::<T, T>(device, &table.map(|(op, _)| op), Precision::Exact, &[&left, &right])?;
        for ((op, reference), found) in table.into_iter().zip(results) {
            for ((a, b), found) in left.iter().zip(&right).zip(found) {
                let expected = T::from_i64(reference(a.cast::<i64>().into(), b.cast::<i64>().into(), bits) as i64);
                assert_eq!(found, expected, "{op:?} of {a:?} and {b:?} as {}", T::TYPE);
            }
        }
        let found = apply::<T, bool>(device, &[Eq, Ne, Lt, Le, Gt, Ge], Precision::Exact, &[&left, &right])?;
        for (at, (a, b)) in left.iter().zip(&right).enumerate() {
            let found: Vec<bool> = found.iter().map(|results| results[at]).collect();
            assert_eq!(found, [a == b, a != b, a < b, a <= b, a > b, a >= b], "{a:?} and {b:?}");
        }
        Ok(())
    }
    skip_repeated_emulation(device);
    check::<i8>(device)?;
    check::<u8>(device)?;
    check::<i32>(device)?;
    check::<u32>(device)?;
    check::<i64>(device)
}

macro_rules! for_each_narrow_float {
    ($check:ident, $device:expr) => {
        for_each_narrow_float!($check, $device; f16, bf16, F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz)
    };
    ($check:ident, $device:expr; $($type:ty),*) => {{
        skip_repeated_emulation($device);
        $($check::<$type>($device)?;)*
        Ok(())
    }};
}

fn every_code_of_each_narrow_float_widens_exactly(device: &Device) -> Result<()> {
    fn check<T: Element>(device: &Device) -> Result<()> {
        let codes: Vec<T> = (0..1 << (8 * size_of::<T>())).map(T::from_raw).collect();
        for (code, found) in
            apply::<T, f32>(device, &[ScalarOp::Cast], Precision::Exact, &[&codes])?[0].iter().enumerate()
        {
            formats::assert_same(
                f64::from(*found),
                formats::value(T::TYPE, code as u64),
                format_args!("{} {code:#x}", T::TYPE),
            );
        }
        Ok(())
    }
    for_each_narrow_float!(check, device)
}

fn narrowing_rounds_once_to_nearest_even(device: &Device) -> Result<()> {
    fn check_from<From: Element, T: Element>(device: &Device) -> Result<()> {
        let cases = formats::roundings::<From>(T::TYPE);
        let inputs: Vec<From> = cases.iter().map(|case| case.input).collect();
        let found =
            apply::<From, T>(device, &[ScalarOp::Cast, ScalarOp::CastTruncating], Precision::Exact, &[&inputs])?;
        for (at, case) in cases.iter().enumerate() {
            case.assert(found[0][at], found[1][at]);
        }
        Ok(())
    }
    fn check<T: Element>(device: &Device) -> Result<()> {
        check_from::<f32, T>(device)?;
        check_from::<f64, T>(device)
    }
    skip_repeated_emulation(device);
    // Just above a tie, which rounding to `f64` first would lose.
    let above = [(1 << 60) + (1 << 52) + 1, -(1 << 60) - (1 << 52) - 1, (1 << 60) + (1 << 52)];
    let found = apply::<i64, bf16>(device, &[ScalarOp::Cast], Precision::Exact, &[&above])?.remove(0);
    assert_eq!(found.iter().map(|x| x.to_f64() / 2_f64.powi(53)).collect::<Vec<_>>(), [129.0, -129.0, 128.0]);
    for_each_narrow_float!(check, device)
}

fn floats_become_integers_as_in_rust(device: &Device) -> Result<()> {
    skip_repeated_emulation(device);
    let sizes =
        [0.0, 0.9, 1.5, 127.9, 128.0, 129.0, 255.5, 256.0, 2147483648.0, 4294967296.0, 1e19, f32::INFINITY, f32::NAN];
    let singles: Vec<f32> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    let doubles: Vec<f64> = singles.iter().map(|&single| single.into()).collect();
    macro_rules! check {
        ($inputs:ident as $($type:ty),*) => {$(
            let found = apply::<_, $type>(device, &[ScalarOp::Cast], Precision::Exact, &[&$inputs])?.remove(0);
            assert_eq!(found, $inputs.iter().map(|&x| x as $type).collect::<Vec<_>>(), stringify!($inputs as $type));
        )*};
    }
    check!(singles as i8, u8, i32, u32, i64);
    check!(doubles as i32, i64);
    Ok(())
}
