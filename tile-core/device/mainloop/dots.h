// The main loop for few, deep sums: the threads of a block divide K, read their elements where they lie, and then add
// up their shares in a fixed order.
#pragma once
#include "access.h"
#include "mainloop/grid.h"
#include "math/basic.h"

namespace tile {

// A thread's `COUNT` lines of an operand. They are `ABREAST` apart, and its neighbours have those between.
template <class T, int COUNT, int ABREAST>
struct DotLines {
    const T* lines[COUNT];
    i64 depth_stride;
    using Values = T[COUNT];

    // Lines beyond `extent` repeat the last, and reach only padding.
    TILE_DEVICE DotLines(const T* data, i64 line_stride, i64 depth_stride, i64 first, i64 extent) : depth_stride(depth_stride) {
        TILE_UNROLL for (int n = 0; n < COUNT; ++n) lines[n] = data + smaller(first + n * ABREAST, extent - 1) * line_stride;
    }

    TILE_DEVICE void skip(int depth) {
        TILE_UNROLL for (const T*& line : lines) line += depth * depth_stride;
    }

    TILE_DEVICE void load(Values& values, int k, bool inside) const {
        TILE_UNROLL for (int n = 0; n < COUNT; ++n) values[n] = load_if(inside, lines[n] + k * depth_stride);
    }
};

// `DOWN` by `ACROSS` neighbouring lanes have the same share of K, and each has `THREAD_ROWS` by `THREAD_COLUMNS` sums.
// The epilogue then has one sum in each of the first threads.
template <class Config>
struct Dots : GridBlock<Config> {
    using Grid = GridBlock<Config>;
    static constexpr int THREADS = Config::THREADS, DOWN = Config::DOWN, ACROSS = Config::ACROSS;
    static constexpr int THREAD_ROWS = Config::ROWS / DOWN, THREAD_COLUMNS = Config::COLUMNS / ACROSS;
    static constexpr int SHARES = THREADS / (DOWN * ACROSS), SUMS = THREAD_ROWS * THREAD_COLUMNS, AT_ONCE = Config::AT_ONCE;
    const typename Config::Arguments& args;

    struct Total {
        f32 value;
        TILE_DEVICE f32 at(int, int, int) const { return value; }
    };

    // The other threads have only padding.
    TILE_DEVICE i64 row() const { return thread_index() < Config::ROWS * Config::COLUMNS ? Grid::row() : args.rows; }

    TILE_DEVICE Total multiply() const {
        const int share = thread_index() / (DOWN * ACROSS);
        const DepthRange range = Config::depth_range(args, *this);
        const int skipped = range.start, depth = range.length;
        auto left = Config::left(args, *this, Grid::row() + thread_index() / ACROSS % DOWN);
        auto right = Config::right(args, *this, Grid::column() + thread_index() % ACROSS);
        left.skip(skipped + share), right.skip(skipped + share);
        f32 sums[SUMS] = {};
        _Pragma("unroll 1") for (int remaining = depth - share; remaining > 0; remaining -= AT_ONCE * SHARES) {
            typename decltype(left)::Values a[AT_ONCE];
            typename decltype(right)::Values b[AT_ONCE];
            TILE_UNROLL for (int step = 0; step < AT_ONCE; ++step) {
                const int k = step * SHARES;
                left.load(a[step], k, k < remaining), right.load(b[step], k, k < remaining);
            }
            TILE_UNROLL for (int step = 0; step < AT_ONCE; ++step) {
                TILE_UNROLL for (int n = 0; n < SUMS; ++n) {
                    sums[n] = math::mul_add(convert<f32>(a[step][n / THREAD_COLUMNS]), convert<f32>(b[step][n % THREAD_COLUMNS]), sums[n]);
                }
            }
            left.skip(AT_ONCE * SHARES), right.skip(AT_ONCE * SHARES);
        }
        return add_shares(sums);
    }

    // A warp adds up one of the sums of all threads, and leaves the totals at the start of that sum's line.
    TILE_DEVICE Total add_shares(const f32 (&sums)[SUMS]) const {
        constexpr int LANES = Config::LANES, WARPS = THREADS / LANES;
        auto* const lines = reinterpret_cast<f32(*)[THREADS]>(shared_memory());
        TILE_UNROLL for (int n = 0; n < SUMS; ++n) lines[n][thread_index()] = sums[n];
        sync_block();
        TILE_UNROLL for (int first = 0; first < SUMS; first += WARPS) {
            if (first + this->warp >= SUMS) continue;
            f32* const own = lines[first + this->warp] + this->lane;
            f32 total = own[0];
            TILE_UNROLL for (int warp = 1; warp < WARPS; ++warp) total += own[warp * LANES];
            TILE_UNROLL for (int apart = LANES / 2; apart >= DOWN * ACROSS; apart /= 2) total += shuffle(total, this->lane ^ apart);
            own[0] = total;
        }
        sync_block();
        const u32 row = thread_index() / Config::COLUMNS % Config::ROWS, column = thread_index() % Config::COLUMNS;
        return {lines[row / DOWN * THREAD_COLUMNS + column / ACROSS][row % DOWN * ACROSS + column % ACROSS]};
    }
};

}  // namespace tile
