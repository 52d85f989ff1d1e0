// Moves a tile between global and shared memory in aligned 16-byte vectors, whatever the tensor's alignment.
//
// The tile keeps the tensor's order in shared memory, and its pitch there differs from the tensor's stride by whole
// vectors. So an element is as far from an aligned address in both, and only the ends of a line move singly.
#pragma once
#include "vector.h"

namespace tile {

template <class T, int LINES, int LENGTH, int THREADS>
struct StagedLines {
    static constexpr int WIDTH = 16 / sizeof(T), VECTORS = (LENGTH + WIDTH - 1) / WIDTH;
    static constexpr int BODY_PASSES = (LINES * VECTORS + THREADS - 1) / THREADS;
    static constexpr int END_PASSES = (LINES * WIDTH + THREADS - 1) / THREADS;
    using Body = Vector<T, WIDTH>;
    using End = Vector<T, 1>;

    T* global;
    T* shared;
    i64 stride;
    int pitch, lines, length;
    Body bodies[BODY_PASSES];
    End ends[2 * END_PASSES];

    // The tile starts at `first`, and the tensor goes on for `lines` and `length` from there.
    TILE_DEVICE StagedLines(T* first, i64 stride, int lines, int length, u8* area, int pitch)
        : global(first), shared(reinterpret_cast<T*>(area + u32(u64(first)) % 16)), stride(stride), pitch(pitch),
          lines(smaller(lines, LINES)), length(smaller(length, LENGTH)) {}

    // Loading takes two calls, so that the loads of several tensors are in flight together.
    TILE_DEVICE void fetch() {
        each_piece([](auto& held, auto* global, auto*) { held = *global; });
    }
    TILE_DEVICE void share() {
        each_piece([](auto& held, auto*, auto* shared) { *shared = held; });
    }
    TILE_DEVICE void store() {
        each_piece([](auto&, auto* global, auto* shared) { *global = *shared; });
    }

private:
    // The elements of a line before its first aligned one.
    TILE_DEVICE int head(u32 line) const { return (0 - u32(u64(global)) / sizeof(T) - line * u32(stride)) % WIDTH; }

    template <class Piece, class Move>
    TILE_DEVICE void move_piece(Piece& held, int line, int n, Move move) {
        constexpr int COUNT = sizeof(Piece) / sizeof(T);
        if (line >= lines || n + COUNT > length) return;
        move(held, reinterpret_cast<Piece*>(global + line * stride + n), reinterpret_cast<Piece*>(shared + line * pitch + n));
    }

    template <class Move>
    TILE_DEVICE void each_piece(Move move) {
        TILE_UNROLL for (int pass = 0; pass < BODY_PASSES; ++pass) {
            const u32 slot = pass * THREADS + thread_index() % THREADS, line = slot / VECTORS;
            move_piece(bodies[pass], line, head(line) + slot % VECTORS * WIDTH, move);
        }
        // A line's two ends come to one vector's worth, or to less than two if its length is ragged.
        move_ends(0, move);
        if (length % WIDTH) move_ends(1, move);
    }

    template <class Move>
    TILE_DEVICE void move_ends(int half, Move move) {
        TILE_UNROLL for (int pass = 0; pass < END_PASSES; ++pass) {
            const u32 slot = pass * THREADS + thread_index() % THREADS, line = slot / WIDTH;
            const int n = half * WIDTH + slot % WIDTH, before = head(line);
            move_piece(ends[half * END_PASSES + pass], line, n < before ? n : n + (length - smaller(before, length)) / WIDTH * WIDTH, move);
        }
    }
};

}  // namespace tile
