// One step of a warp's wgmma fragment, as the swizzled box of 16 rows that TMA moves.
#pragma once
#include "access.h"
#include "ptx/matrix.cuh"
#include "ptx/barrier.cuh"

namespace tile {

template <class T>
struct alignas(2 * sizeof(T)) Pair {
    T first, second;
};

// Splitting a whole word, rather than loading two halves, lets each half widen in one instruction.
template <class T>
TILE_DEVICE void split(u32 word, T* halves) { halves[0] = {u16(word)}, halves[1] = {u16(word >> 16)}; }

template <class T>
TILE_DEVICE void read_pair(const Pair<T>& pair, T* values) {
    if constexpr (sizeof(T) == 2) {
        split(reinterpret_cast<const u32&>(pair), values);
    } else {
        const Pair<T> both = pair;
        values[0] = both.first, values[1] = both.second;
    }
}

template <class T, int COLUMNS>
struct StagedBox {
    static constexpr u32 ROW_BYTES = COLUMNS * sizeof(T);
    static constexpr u32 BYTES = 16 * ROW_BYTES;

    TILE_DEVICE static u32 offset(u32 row, u32 column) {
        return row * ROW_BYTES + (column * u32(sizeof(T)) ^ row * ROW_BYTES / 128 % (ROW_BYTES / 16) * 16);
    }

    // Where a lane points `ldmatrix` or `stmatrix` for the fragment's columns from `dj` to `dj + 3`.
    TILE_DEVICE static u32 matrix_address(const u8* box, u32 lane, int dj) {
        return shared_address(box) + offset(lane % 16, dj * 4 + lane / 16 * 8);
    }

    TILE_DEVICE static Pair<T>& pair(u8* box, u32 lane, int di, int dj) {
        return *reinterpret_cast<Pair<T>*>(box + offset(lane / 4 + di * 8, dj * 4 + lane % 4 * 2));
    }

    TILE_DEVICE static void read(u8* box, u32 lane, T (&fragment)[2][COLUMNS / 4]) {
        TILE_UNROLL for (int dj = 0; dj < COLUMNS / 4; dj += 4) {
            u32 words[4];
            if constexpr (sizeof(T) == 2) load_matrices(words, matrix_address(box, lane, dj));
            TILE_UNROLL for (int n = 0; n < 4; ++n) {
                const int di = n % 2, j = dj + n / 2 * 2;
                if constexpr (sizeof(T) == 2) split(words[n], &fragment[di][j]);
                else read_pair(pair(box, lane, di, j), &fragment[di][j]);
            }
        }
    }

    // `Value` is `T`, or `f32` that is rounded to it.
    template <class Value>
    TILE_DEVICE static void write(u8* box, u32 lane, const Value (&fragment)[2][COLUMNS / 4]) {
        TILE_UNROLL for (int dj = 0; dj < COLUMNS / 4; dj += 4) {
            u32 words[4];
            TILE_UNROLL for (int n = 0; n < 4; ++n) {
                const int di = n % 2, j = dj + n / 2 * 2;
                const Value first = fragment[di][j], second = fragment[di][j + 1];
                if constexpr (sizeof(T) == 2 && sizeof(Value) == 2) words[n] = first.bits | u32(second.bits) << 16;
                else if constexpr (sizeof(T) == 2) words[n] = convert_pair<T>(first, second);
                else if constexpr (sizeof(T) == sizeof(Value)) pair(box, lane, di, j) = {first, second};
                else reinterpret_cast<u16&>(pair(box, lane, di, j)) = convert_pair<T>(first, second);
            }
            if constexpr (sizeof(T) == 2) store_matrices(words, matrix_address(box, lane, dj));
        }
    }
};

}  // namespace tile
