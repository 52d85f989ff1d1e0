// How an operand of the multistage main loop gets to shared memory.
#pragma once
#include "access.h"
#include "shared_tile.h"

namespace tile {

template <int COUNT>
struct Registers {
    u32 word[COUNT];

    // The `n`th of `PIECES` equal runs.
    template <int PIECES>
    TILE_DEVICE Registers<COUNT / PIECES> piece(int n) const {
        Registers<COUNT / PIECES> piece;
        TILE_UNROLL for (int w = 0; w < COUNT / PIECES; ++w) piece.word[w] = word[n * (COUNT / PIECES) + w];
        return piece;
    }
};

// A matrix in global memory whose lines are `stride` bytes apart.
struct Lines {
    const void* start;
    i64 stride;
};

// Which line of the matrix each line of a tile is.
enum class Order {
    PLAIN,
    // Within each 16, line `8 * h + 2 * t + e` is the matrix's `4 * t + 2 * h + e`.
    INTERLEAVED,
    // The ones that `gather` is given.
    GATHERED,
};

// A copy of one word that is aligned only to its elements, which wait in a register each.
template <int SIZE>
struct ElementCopy {
    u32 held[4 / SIZE];

    TILE_DEVICE void start(u32, const void* from, int bytes) {
        const auto* elements = static_cast<const typename Unsigned<SIZE>::Type*>(from);
        TILE_UNROLL for (int n = 0; n < 4 / SIZE; ++n) held[n] = n * SIZE < bytes ? elements[n] : 0;
    }

    TILE_DEVICE void finish(u32 to) {
        u32 word = 0;
        // The compiler would move each shift up to its load, and so wait for every load before the next.
        TILE_UNROLL for (int n = 0; n < 4 / SIZE; ++n) word |= u32(opaque(held[n])) << 8 * SIZE * n;
        *reinterpret_cast<u32*>(shared_memory() + to) = word;
    }
};

template <bool BY_ELEMENT, class Vendor, int SIZE, int BYTES, bool RAGGED>
struct ChunkCopy : Vendor::template Copy<SIZE, BYTES, RAGGED> {};
template <class Vendor, int SIZE, bool RAGGED>
struct ChunkCopy<true, Vendor, SIZE, 4, RAGGED> : ElementCopy<SIZE> {};

// One thread's share of the copies that put `PARTS` tiles, end to end, at `BASE` of each stage. What lies outside the
// matrix arrives as zeros. Unless `RAGGED`, a chunk that starts inside it can be read whole. Lines start at multiples
// of `ALIGNMENT` bytes.
template <class Config, class Tile_, int PARTS_, u32 BASE_, bool RAGGED, int ALIGNMENT, Order ORDER>
struct Loader {
    using Tile = Tile_;
    static constexpr int PARTS = PARTS_;
    static constexpr u32 BASE = BASE_;
    static constexpr bool GATHERS = ORDER == Order::GATHERED, COMPUTED = false;
    static constexpr bool BY_ELEMENT = ALIGNMENT < 4;
    static constexpr int CHUNK = BY_ELEMENT ? 4 : ALIGNMENT < Tile::CHUNK ? ALIGNMENT : Tile::CHUNK;
    static constexpr int ACROSS = Tile::PANEL / CHUNK, DOWN = Config::THREADS / ACROSS;
    static constexpr int PASSES = (Tile::LINES + DOWN - 1) / DOWN, COUNT = PARTS * Tile::PANELS * PASSES;

    const u32 line = thread_index() / ACROSS, byte = thread_index() % ACROSS * CHUNK;
    const u8* next[PARTS];
    i64 strides[PARTS];
    int positions;
    i64 picked[PASSES];
    ChunkCopy<BY_ELEMENT, typename Config::Vendor, Tile::SIZE, CHUNK, RAGGED> copies[COUNT];

    // The tile starts at position `first` of `extent`.
    TILE_DEVICE Loader(i64 first, i64 extent, const Lines (&parts)[PARTS])
        : positions(smaller<i64>(extent - first, Tile::EXTENT)) {
        TILE_UNROLL for (int part = 0; part < PARTS; ++part) {
            strides[part] = parts[part].stride;
            const i64 skipped = first * (Tile::K_MAJOR ? strides[part] : Tile::SIZE) + origin(line) * strides[part];
            next[part] = static_cast<const u8*>(parts[part].start) + (GATHERS ? 0 : skipped) + byte;
        }
    }

    // Takes the tile's lines from `indices`, in a matrix that has `extent` of them.
    template <class Index>
    TILE_DEVICE Loader& gather(const Index* indices, i64 stride, i64 extent, u32* fault) {
        TILE_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
            const int own = line + pass * DOWN;
            picked[pass] = own < positions ? checked_index(indices[own * stride], extent, true, fault) : -1;
        }
        return *this;
    }

    // Starts one of `shares` parts of the copies for a stage that has `depth` of its elements of K inside the matrix.
    TILE_DEVICE void start(u32 stage, int depth, int share, int shares) {
        constexpr int PACKING = Config::DEPTH / Tile::DEPTH;
        const int stored = (depth + PACKING - 1) / PACKING;
        const int lines = (Tile::K_MAJOR ? positions : stored) - origin(line),
                  bytes = (Tile::K_MAJOR ? stored : positions) * Tile::SIZE - byte;
        TILE_UNROLL for (int n = 0; n < COUNT; ++n) {
            if (n * shares / COUNT != share || !is_in_tile(n)) continue;
            const int part = n / PASSES / Tile::PANELS, down = origin(n % PASSES * DOWN),
                      along = n / PASSES % Tile::PANELS * Tile::PANEL;
            const bool absent = down >= lines || along >= bytes || (GATHERS && picked[n % PASSES] < 0);
            const int inside = absent ? 0 : RAGGED ? smaller(bytes - along, CHUNK) : CHUNK;
            copies[n].start(destination(stage, n),
                            next[part] + (GATHERS ? picked[n % PASSES] : down) * strides[part] + along, inside);
        }
    }

    // Leaves the copies to the vendor's `wait`, and moves on along K.
    TILE_DEVICE void finish(u32 stage) {
        TILE_UNROLL for (int n = 0; n < COUNT; ++n) {
            if (is_in_tile(n)) copies[n].finish(destination(stage, n));
        }
        skip(Tile::DEPTH);
    }

    // Moves on by `depth` stored elements of K.
    TILE_DEVICE Loader& skip(i64 depth) {
        TILE_UNROLL for (int part = 0; part < PARTS; ++part) next[part] += depth * (Tile::K_MAJOR ? Tile::SIZE : strides[part]);
        return *this;
    }

private:
    // This only moves bits, so it can be applied to a thread's line and to a pass's apart.
    TILE_DEVICE static constexpr int origin(int line) {
        return ORDER == Order::INTERLEAVED ? (line & ~14) | (line & 6) << 1 | (line >> 2 & 2) : line;
    }

    TILE_DEVICE bool is_in_tile(int n) const {
        return (n % PASSES + 1) * DOWN <= Tile::LINES || n % PASSES * DOWN + line < Tile::LINES;
    }

    TILE_DEVICE u32 destination(u32 stage, int n) const {
        const u32 panel = BASE + n / PASSES * Tile::LINES * Tile::PANEL;
        return stage + panel + Tile::moved(Tile::offset(line, byte), Tile::offset(n % PASSES * DOWN, 0));
    }
};

}  // namespace tile
