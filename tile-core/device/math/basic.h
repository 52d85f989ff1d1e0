// Scalar operations that are exact or correctly rounded. Integers wrap, as they do in a Rust release build.
#pragma once
#include "element.h"

#if defined(TILE_NVIDIA)
#define TILE_BUILTIN(name) ::name
#else
#define TILE_BUILTIN(name) __builtin_##name
#endif
#define TILE_FLOAT_FUNCTION(name, builtin)                                            \
    template <class T, class... Rest>                                                 \
    TILE_DEVICE T name(T x, Rest... rest) {                                           \
        if constexpr (same_type<T, f32>) return TILE_BUILTIN(builtin##f)(x, T(rest)...); \
        else return TILE_BUILTIN(builtin)(x, T(rest)...);                             \
    }

namespace tile::math {

TILE_FLOAT_FUNCTION(mul_add, fma)
TILE_FLOAT_FUNCTION(sqrt, sqrt)
TILE_FLOAT_FUNCTION(floor, floor)
TILE_FLOAT_FUNCTION(ceil, ceil)
TILE_FLOAT_FUNCTION(trunc, trunc)
TILE_FLOAT_FUNCTION(round, round)
TILE_FLOAT_FUNCTION(round_ties_even, rint)
TILE_FLOAT_FUNCTION(copysign, copysign)
TILE_FLOAT_FUNCTION(float_abs, fabs)
TILE_FLOAT_FUNCTION(float_min, fmin)
TILE_FLOAT_FUNCTION(float_max, fmax)

template <class T>
TILE_DEVICE T infinity() { return bit_cast<f32>(0x7f800000u); }
template <class T>
TILE_DEVICE T nan() { return bit_cast<f32>(0x7fc00000u); }

template <class T>
TILE_DEVICE T add(T a, T b) { return T(u64(a) + u64(b)); }
// `add` for floats too.
template <class T>
TILE_DEVICE T sum(T a, T b) {
    if constexpr (is_wide_float<T>) return a + b;
    else return add(a, b);
}
template <class T>
TILE_DEVICE T sub(T a, T b) { return T(u64(a) - u64(b)); }
template <class T>
TILE_DEVICE T mul(T a, T b) { return T(u64(a) * u64(b)); }
template <class T>
TILE_DEVICE T shl(T a, T b) { return T(u64(a) << (b & (8 * sizeof(T) - 1))); }
template <class T>
TILE_DEVICE T shr(T a, T b) { return T(a >> (b & (8 * sizeof(T) - 1))); }
template <class T>
TILE_DEVICE T bit_and(T a, T b) { return T(a & b); }
template <class T>
TILE_DEVICE T bit_or(T a, T b) { return T(a | b); }
template <class T>
TILE_DEVICE T bit_xor(T a, T b) { return T(a ^ b); }
template <class T>
TILE_DEVICE T bit_not(T a) { return T(~a); }
TILE_DEVICE bool bit_not(bool a) { return !a; }

template <class T>
TILE_DEVICE T neg(T a) {
    if constexpr (is_wide_float<T>) return -a;
    else return sub(T(0), a);
}

// The lowest integer over -1 overflows, so that divisor is handled apart.
template <class T>
TILE_DEVICE bool is_minus_one(T a) { return a == T(-1) && a < T(1); }
template <class T>
TILE_DEVICE T div(T a, T b) { return b == 0 ? T(0) : is_minus_one(b) ? neg(a) : T(a / b); }

template <class T>
TILE_DEVICE T abs(T a) {
    if constexpr (is_wide_float<T>) return float_abs(a);
    else return a < T(1) ? neg(a) : a;
}

template <class T>
TILE_DEVICE T signum(T a) {
    if constexpr (is_wide_float<T>) return a != a ? a : copysign(T(1), a);
    else return a == 0 ? a : a > 0 ? T(1) : T(-1);
}

template <class T>
TILE_DEVICE T min(T a, T b) {
    if constexpr (is_wide_float<T>) return float_min(a, b);
    else return a < b ? a : b;
}

template <class T>
TILE_DEVICE T max(T a, T b) {
    if constexpr (is_wide_float<T>) return float_max(a, b);
    else return a > b ? a : b;
}

template <class T>
TILE_DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T>
TILE_DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }

#if defined(TILE_NVIDIA)
TILE_DEVICE f32 minimum(f32 a, f32 b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

TILE_DEVICE f32 maximum(f32 a, f32 b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#endif

template <class T>
TILE_DEVICE T recip(T x) { return 1 / x; }
template <class T>
TILE_DEVICE T flushing_recip(T x) { return 1 / x; }
template <class T>
TILE_DEVICE T rsqrt(T x) { return 1 / sqrt(x); }

#if defined(TILE_NVIDIA)
// One step of Newton's method comes closer than a root and a division do, and has neither's branch.
TILE_DEVICE f32 rsqrt(f32 x) {
    const f32 estimate = ::rsqrtf(x), root = x * estimate;
    const f32 shortfall = mul_add(-mul_add(x, estimate, -root), estimate, mul_add(-root, estimate, 1));
    return shortfall == shortfall ? mul_add(0.5f * shortfall, estimate, estimate) : estimate;
}
#endif

// c0 + c1 x + c2 x² + …
template <class T, class... Rest>
TILE_DEVICE T polynomial(T x, f64 c0, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) return T(c0);
    else return mul_add(polynomial(x, rest...), x, c0);
}

// 1/First + x/(First + 2) + x²/(First + 4) + …, up to Last.
template <int First, int Last, class T>
TILE_DEVICE T odd_series(T x) {
    if constexpr (First == Last) return T(1.0 / First);
    else return mul_add(odd_series<First + 2, Last>(x), x, 1.0 / First);
}

template <int N>
constexpr f64 factorial = N * factorial<N - 1>;
template <>
constexpr f64 factorial<0> = 1;

// 1/First! + x/(First + Step)! + x²/(First + 2 Step)! + …, up to Last.
template <int First, int Last, int Step, class T>
TILE_DEVICE T factorial_series(T x) {
    if constexpr (First == Last) return T(1 / factorial<First>);
    else return mul_add(factorial_series<First + Step, Last, Step>(x), x, 1 / factorial<First>);
}

}  // namespace tile::math
