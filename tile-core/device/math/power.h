// Powers and roots within 4 ulp, and the exact remainder.
#pragma once
#include "math/exponential.h"

namespace tile::math {

// An unevaluated sum, with twice the precision of an f64.
struct Doubled {
    f64 high, low;

    // Adding zero keeps the compiler from fusing `high` into a later sum, which would count its error twice.
    static TILE_DEVICE Doubled product(f64 a, f64 b) {
        const f64 high = mul_add(a, b, 0);
        return {high, mul_add(a, b, -high)};
    }

    TILE_DEVICE Doubled times(Doubled other) const {
        const Doubled p = product(high, other.high);
        return {p.high, p.low + (high * other.low + low * other.high)};
    }

    // `other` must be no larger, unless this is zero.
    TILE_DEVICE Doubled plus(Doubled other) const {
        const f64 sum = high + other.high;
        return {sum, (high - sum) + other.high + (low + other.low)};
    }
};

// For a positive, finite x. An exponent magnifies the logarithm's error by up to 745, hence the extra precision.
TILE_DEVICE f64 positive_power(f64 x, f64 y) {
    const auto l = Logarithm<f64>::of(x);
    const Doubled divisor = Doubled{2, 0}.plus({l.fraction, 0});
    const f64 quotient = l.fraction / divisor.high;
    const f64 left = mul_add(-quotient, divisor.low, mul_add(-quotient, divisor.high, l.fraction));
    const Doubled s = {quotient, left / divisor.high}, z = s.times(s);
    const Doubled third = {1.0 / 3, 1.850371707708594e-17};
    const Doubled series = third.plus(Doubled::product(z.high, odd_series<5, 25>(z.high)));
    const Doubled reduced = s.plus(s.times(z).times(series)).times({2, 0});
    const Doubled power = Doubled{ln_2, ln_2_rest}.times({f64(l.exponent), 0}).plus(reduced).times({y, 0});
    const f64 rough = exp(power.high);
    return rough > 0 && rough < infinity<f64>() ? mul_add(rough, power.low, rough) : rough;
}

TILE_DEVICE f32 positive_power(f32 x, f32 y) { return f32(exp2(y * log2(f64(x)))); }

template <class T>
TILE_DEVICE T powf(T x, T y) {
    const T a = abs(x);
    const bool whole = trunc(y) == y, odd = whole && trunc(y / 2) != y / 2;
    if (y == 0 || x == 1) return 1;
    if (x != x || y != y || (x < 0 && a < infinity<T>() && !whole)) return nan<T>();
    const bool extreme = a == 0 || a == infinity<T>() || abs(y) == infinity<T>();
    const T magnitude = a == 1 ? 1 : !extreme ? positive_power(a, y) : (a > 1) == (y > 0) ? infinity<T>() : 0;
    return odd ? copysign(magnitude, x) : magnitude;
}

template <class T>
TILE_DEVICE T cbrt(T x) {
    const T a = abs(x), rough = exp2(log2(a) / 3);
    const T refined = rough - (rough - a / (rough * rough)) / 3;  // one step of Newton's method
    return a > 0 && a < infinity<T>() ? copysign(refined, x) : x;
}

template <class T>
TILE_DEVICE T hypot(T x, T y) {
    const T large = maximum(abs(x), abs(y)), ratio = minimum(abs(x), abs(y)) / large;
    if (max(abs(x), abs(y)) == infinity<T>()) return infinity<T>();
    return large == 0 ? 0 : large * sqrt(mul_add(ratio, ratio, 1));
}

template <class T>
TILE_DEVICE T rem(T x, T y) {
    if constexpr (is_wide_float<T>) {
        f64 left = abs(x);
        const f64 divisor = abs(y);
        if (!(left < infinity<f64>() && divisor > 0)) return nan<T>();
        while (left >= divisor) {
            // Long division, by a multiple large enough that the quotient is an exact integer and the rest is exact.
            const i32 gap = Logarithm<f64>::of(left).exponent - Logarithm<f64>::of(divisor).exponent;
            const i32 shift = max(gap - 48, 0);
            const f64 multiple = scaled(scaled(divisor, shift / 2), shift - shift / 2);
            left = mul_add(-trunc(left / multiple), multiple, left);
            if (left < 0) left += multiple;
        }
        return copysign(T(left), x);
    } else {
        return y == 0 || is_minus_one(y) ? T(0) : T(x % y);
    }
}

}  // namespace tile::math
