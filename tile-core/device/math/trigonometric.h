// Circular functions and their inverses, within 4 ulp in f32 and f64.
#pragma once
#include "math/exponential.h"

namespace tile::math {

constexpr f64 half_pi = 1.5707963267948966, half_pi_rest = 6.123233995736766e-17;

// An angle as quarter turns, and a rest within ±π/4.
struct Angle {
    f64 rest;
    u32 quarters;

    // Payne and Hanek's reduction, of a positive angle: only the bits of 2/π near its last place matter.
    static TILE_DEVICE Angle large(f64 a) {
        static constexpr u64 two_over_pi[] = {
            0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
            0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
            0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
            0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
        const u64 significand = (bit_cast<u64>(a) & ((1ull << 52) - 1)) | 1ull << 52;
        const u32 first_bit = u32(bit_cast<u64>(a) >> 52) - 1075 + 62;
        // The turns, as a fraction of 192 bits, from its lowest 32 up. `high` and `low` keep the top 128.
        u64 high = 0, low = 0, carry = 0;
        for (i32 limb = 5; limb >= 0; --limb) {
            const u32 bit = first_bit + 32 * limb;
            const u64* words = two_over_pi + bit / 64;
            const u64 window = (words[0] << bit % 64 | words[1] >> 1 >> (63 - bit % 64)) >> 32;
            const u64 sum = window * u32(significand) + u32(carry);
            carry = (carry >> 32) + (sum >> 32) + window * (significand >> 32);
            low = low >> 32 | high << 32;
            high = high >> 32 | sum << 32;
        }
        const u32 quarters = u32((high + (1ull << 61)) >> 62);
        const i64 top = i64(high << 2 | low >> 62);
        const f64 fraction = mul_add(f64(low << 2), 0x1p-128, f64(top) * 0x1p-64);
        return {mul_add(fraction, half_pi, fraction * half_pi_rest), quarters};
    }

    static TILE_DEVICE Angle of(f64 a) {
        if (!(a < infinity<f64>())) return {nan<f64>(), 0};
        if (a > 0x1p30) return large(a);
        const f64 n = round_ties_even(a * (1 / half_pi));
        return {mul_add(n, 1.4973849048591698e-33, mul_add(n, -half_pi_rest, mul_add(n, -half_pi, a))), u32(n)};
    }

    // The sine after this many further quarter turns, by Taylor's series.
    template <class T>
    TILE_DEVICE T sine(u32 further) const {
        constexpr int last = sizeof(T) == 4 ? 10 : 18;
        const T r = T(rest), z = -r * r;
        const u32 quadrant = quarters + further;
        const T odd = mul_add(r * z, factorial_series<3, last - 1, 2>(z), r);
        const T y = quadrant & 1 ? factorial_series<0, last, 2>(z) : odd;
        return quadrant & 2 ? -y : y;
    }
};

template <class T>
TILE_DEVICE T sin(T x) { return copysign(T(1), x) * Angle::of(abs(x)).template sine<T>(0); }
template <class T>
TILE_DEVICE T cos(T x) { return Angle::of(abs(x)).template sine<T>(1); }

template <class T>
TILE_DEVICE T tan(T x) {
    const Angle angle = Angle::of(abs(x));
    return copysign(T(1), x) * T(angle.sine<f64>(0) / angle.sine<f64>(1));
}

template <class T>
TILE_DEVICE T atan2(T y, T x) {
    if (x != x || y != y) return nan<T>();
    T low = min(abs(x), abs(y)), high = max(abs(x), abs(y));
    if (low == high) low = high == 0 ? 0 : 1, high = 1;
    if (low > 1) low *= T(0.5), high *= T(0.5);  // so that their sum is finite
    // The angle is a number of eighth turns plus or minus atan(t), for a t within ±tan(π/8).
    const bool upper = low / high > T(0.41421356);
    T t = upper ? (low - high) / (low + high) : low / high, eighths = upper;
    if (abs(y) > abs(x)) t = -t, eighths = 2 - eighths;
    if (copysign(T(1), x) < 0) t = -t, eighths = 4 - eighths;
    const T z = -t * t, series = odd_series<3, sizeof(T) == 4 ? 19 : 43>(z);
    const T tail = mul_add(eighths / 2, lost<T>(half_pi, half_pi_rest), t * z * series);
    return copysign(mul_add(eighths / 2, half_pi, t) + tail, y);
}

template <class T>
TILE_DEVICE T atan(T x) { return atan2(x, T(1)); }
template <class T>
TILE_DEVICE T asin(T x) { return atan2(x, sqrt(mul_add(-x, x, 1))); }
template <class T>
TILE_DEVICE T acos(T x) { return atan2(sqrt(mul_add(-x, x, 1)), x); }

}  // namespace tile::math
