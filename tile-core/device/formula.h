// What the generated `Formulas` of a computed operand call. They give two 16-bit neighbours along K in one word.
//
// A main loop hands them *points*, each with its `block`, its `depth` along K, and its `line`. One that is past the
// operand's last line has that in place of its own. `is_inside` says whether it is not padding.
#pragma once
#include "access.h"

namespace tile {

// Four of the eight bytes of `low` and `high`, each picked by a nibble of `picks`.
TILE_DEVICE u32 pick_bytes(u32 low, u32 high, u32 picks) {
#if defined(TILE_NVIDIA)
    u32 picked;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(picks));
#else
    u32 picked = 0;
    TILE_UNROLL for (int n = 0; n < 4; ++n) picked |= u32(u8((u64(high) << 32 | low) >> (picks >> 4 * n & 7) * 8)) << 8 * n;
#endif
    return picked;
}

TILE_DEVICE u32 byte_of(u32 word, u32 position) {
#if defined(TILE_NVIDIA)
    const u32 byte = pick_bytes(word, 0, 0x4440 | position);
    __builtin_assume(byte < 256);
    return byte;
#else
    return u8(word >> 8 * position);
#endif
}

// `word & mask ^ bits`, which NVIDIA's compiler would make two instructions of.
TILE_DEVICE u32 masked_xor(u32 word, u32 mask, u32 bits) {
#if defined(TILE_NVIDIA)
    asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(word) : "r"(mask), "r"(bits));
    return word;
#else
    return (word & mask) ^ bits;
#endif
}

// The last place of 2^23 is 1, so a byte can be put in its mantissa.
TILE_DEVICE f32 byte_to_f32(u8 byte) { return bit_cast<f32>(masked_xor(byte, 0xff, 0x4b000000)) - 8388608.0f; }
TILE_DEVICE f32 byte_to_f32(i8 byte) { return bit_cast<f32>(masked_xor(u8(byte), 0xff, 0x4b000080)) - 8388736.0f; }

// `a * b + c` in each half, where that is exact in `f32`.
template <class T>
TILE_DEVICE u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
#if defined(TILE_NVIDIA)
    if constexpr (same_type<T, f16>) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    else asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
#else
    const auto half = [&](int shift) { return widen(T{u16(a >> shift)}) * widen(T{u16(b >> shift)}) + widen(T{u16(c >> shift)}); };
    return narrow_pair<T>(half(0), half(16));
#endif
}

// Adding -0 changes nothing, not even the sign of a zero.
template <class T>
TILE_DEVICE u32 multiply_pairs(u32 a, u32 b) { return multiply_add_pairs<T>(a, b, 0x80008000); }

// Two codes, in the low bits of each half: from a word each, or from the two halves of a byte.
TILE_DEVICE u32 half_pair(u32 even, u32 odd) { return pick_bytes(even, odd, 0x5410); }
TILE_DEVICE u32 nibble_pair(u32 byte) { return byte * 0x1001; }

// In both halves: 1, the power of two whose last place is 1, and the sign.
[[maybe_unused]] constexpr u32 BOTH_HALVES = 0x10001, BOTH_SIGNS = 0x8000 * BOTH_HALVES;
template <class T>
constexpr u32 BOTH_ONES = (same_type<T, f16> ? 0x3c00 : 0x3f80) * BOTH_HALVES;
template <class T>
constexpr u32 BOTH_POWERS = (same_type<T, f16> ? 0x6400 : 0x4300) * BOTH_HALVES;

// Such codes less their zero points. Each is put in the mantissa of that power, which then cancels.
template <class T, u32 MASK, class Zero>
TILE_DEVICE u32 level_pair(u32 codes, Zero even, Zero odd) {
    const u32 negated_zeros = (BOTH_POWERS<T> | BOTH_SIGNS) + convert<u32>(even) + (convert<u32>(odd) << 16);
    return multiply_add_pairs<T>(masked_xor(codes, MASK * BOTH_HALVES, BOTH_POWERS<T>), BOTH_ONES<T>, negated_zeros);
}

// Two casts to `T`. A signed byte is its low seven bits less its top one.
template <class T, class From>
TILE_DEVICE u32 cast_pair(From even, From odd) {
    if constexpr (same_type<From, i8>) {
        const u32 bytes = pick_bytes(u8(even) | u8(odd) << 8, 0, 0x4140);
        const u32 top = masked_xor(bytes, 0x80 * BOTH_HALVES, BOTH_POWERS<T> | BOTH_SIGNS);
        return multiply_add_pairs<T>(masked_xor(bytes, 0x7f * BOTH_HALVES, BOTH_POWERS<T>), BOTH_ONES<T>, top);
    }
#if defined(TILE_FP8_CONVERSIONS)
    if constexpr (same_type<From, F8E4M3>) {
        u32 halves;
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(even.bits | odd.bits << 8)));
        return convert_pair<T>(f16{u16(halves)}, f16{u16(halves >> 16)});
    }
#endif
    return convert_pair<T>(even, odd);
}

// A pair from which K goes on for `left` elements. Past that a formula may give NaN, which the other operand's zeros would keep.
TILE_DEVICE u32 pair_inside(u32 pair, int left) { return left > 1 ? pair : left == 1 ? pair & 0xffff : 0; }

}  // namespace tile
