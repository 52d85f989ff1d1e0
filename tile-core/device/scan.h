// Cumulative sums along a row that is spread over threads. Only earlier elements are ever added to a result.
#pragma once
#include "reduction.h"

namespace tile {

// A row's positions count through a thread's `VECTOR`, `LANES` that are `PLACE` apart, `WARPS`, the thread's `REPEATS`
// and `BLOCKS`. What one warp holds of one repeat is a *segment*.
template <class T, int VECTOR, int LANES, int PLACE, int WARPS, int REPEATS, int BLOCKS>
struct RowScan {
    static constexpr u32 MASK = (LANES - 1) * PLACE;
    static constexpr int RUNS = BLOCKS * REPEATS;
    // For each repeat, the sum of all that comes before the thread's vector, and that of its segment.
    T before[REPEATS], totals[REPEATS];

    TILE_DEVICE void within_segments(T (&values)[VECTOR * REPEATS], u32 lane) {
        TILE_UNROLL for (int repeat = 0; repeat < REPEATS; ++repeat) {
            T* vector = values + repeat * VECTOR;
            TILE_UNROLL for (int n = 1; n < VECTOR; ++n) vector[n] = math::sum(vector[n - 1], vector[n]);
            across_lanes(vector[VECTOR - 1], lane, before[repeat], totals[repeat]);
        }
    }

    // For a row that one warp holds.
    TILE_DEVICE void join_segments() {
        T carried = 0;
        TILE_UNROLL for (int repeat = 0; repeat < REPEATS; ++repeat) {
            before[repeat] = math::sum(carried, before[repeat]), carried = math::sum(carried, totals[repeat]);
        }
    }

    // Otherwise the segments' totals go through an exchange, in which the row's start at `offset`.
    TILE_DEVICE void share(auto& exchange, int offset, u32 warp, u32 rank) const {
        TILE_UNROLL for (int repeat = 0; repeat < REPEATS; ++repeat) {
            exchange.template share<MASK>(offset + (warp * RUNS + rank * REPEATS + repeat) * sizeof(T), totals[repeat]);
        }
    }

    // Each lane sums one repeat of one block over its warps, and passes the result to the lanes that want it.
    TILE_DEVICE void join_segments(const auto& exchange, int offset, u32 lane, u32 warp, u32 rank) {
        T carried = 0;
        TILE_UNROLL for (int first = 0; first < RUNS; first += LANES) {
            const int run = first + lane / PLACE % LANES;
            T total = 0, earlier_warps = 0, earlier_runs, all;
            TILE_UNROLL for (int other = 0; other < WARPS; ++other) {
                earlier_warps = other == warp ? total : earlier_warps;
                if (run < RUNS) total = math::sum(total, exchange.template get<T>(offset + (other * RUNS + run) * sizeof(T)));
            }
            across_lanes(total, lane, earlier_runs, all);
            const T start = math::sum(math::sum(carried, earlier_runs), earlier_warps);
            carried = math::sum(carried, all);
            const int end = BLOCKS > 1 ? REPEATS : smaller(first + LANES, REPEATS);
            TILE_UNROLL for (int repeat = BLOCKS > 1 ? 0 : first; repeat < end; ++repeat) {
                const u32 holder = rank * REPEATS + repeat - first;
                const T found = LANES > 1 ? shuffle(start, (lane & ~MASK) | holder % LANES * PLACE) : start;
                if (holder < LANES) before[repeat] = math::sum(found, before[repeat]);
            }
        }
    }

    TILE_DEVICE T at(const T (&values)[VECTOR * REPEATS], int j) const { return math::sum(before[j / VECTOR], values[j]); }

    TILE_DEVICE static void across_lanes(T value, u32 lane, T& before, T& total) {
        before = 0, total = value;
        if constexpr (LANES > 1) {
            const u32 own = lane / PLACE % LANES;
            TILE_UNROLL for (u32 step = 1; step < LANES; step *= 2) {
                const T earlier = shuffle(value, lane - step * PLACE);
                value = own >= step ? math::sum(earlier, value) : value;
            }
            const T earlier = shuffle(value, lane - PLACE);
            before = own > 0 ? earlier : 0, total = shuffle(value, lane | MASK);
        }
    }
};

}  // namespace tile
