// Finds where a row's weights, from its largest key down, first reach a target. A block or a cluster takes a row, and reads it
// once for each few bits of the answer: first those of its key, then those of its position. A pass sums the weights of the
// elements that are still candidates by their next digit. Each thread has sums of its own, so their order is fixed.
#pragma once
#include "mainloop/grid.h"
#include "order.h"
#include "reduction.h"
#include "vector.h"

namespace tile {

// The neighbours that a thread takes at once.
constexpr int CUTOFF_RUN = 4;

// A row of a tensor. It is read in vectors if it is `ALIGNED`.
template <class T, class Compute, bool ALIGNED>
struct CutoffRow {
    const T* first;
    i64 stride;

    TILE_DEVICE void load(Compute (&values)[CUTOFF_RUN], u32 column, int inside) const {
        constexpr int WIDTH = ALIGNED ? smaller<int>(CUTOFF_RUN, 16 / sizeof(T)) : 1;
        TILE_UNROLL for (int start = 0; start < CUTOFF_RUN; start += WIDTH) {
            Vector<T, WIDTH> vector{};
            vector.template load<true>(first + (column + start) * stride, inside - start);
            TILE_UNROLL for (int n = 0; n < WIDTH; ++n) values[start + n] = convert<Compute>(vector.get(n));
        }
    }
};

// The `BLOCKS` that share a row pass their totals through an `Exchange`, which ends before the bins' `OFFSET`.
template <class Value, class Sum, class Exchange, int THREADS, int LANES, int BLOCKS, int DIGIT_BITS, int OFFSET>
struct Cutoff {
    using Key = typename Ordered<Value>::Key;
    // One more bin counts the candidates.
    static constexpr int BINS = 1 << DIGIT_BITS, TOGETHER = 4, STRIDE = BLOCKS * THREADS * CUTOFF_RUN;

    // The bits that are settled, and what they are. Positions are inverted, so that they too go from the largest down.
    template <class Bits>
    struct Prefix {
        int open_bits;
        Bits mask = 0, bits = 0;

        TILE_DEVICE int shift() const { return open_bits > DIGIT_BITS ? open_bits - DIGIT_BITS : 0; }
        TILE_DEVICE void settle(u32 digit) { open_bits = shift(), mask |= Bits(BINS - 1) << open_bits, bits |= Bits(digit) << open_bits; }
    };

    Exchange exchange;
    const u32 columns;
    Prefix<u32> position;
    Prefix<Key> key{8 * sizeof(Key)};
    // A bit for each `1 << spread` of the thread's runs, which is clear once they have no candidate.
    u64 live = ~u64(0);
    int spread = 0;

    TILE_DEVICE static Sum* bin(int number) { return reinterpret_cast<Sum*>(shared_memory() + OFFSET) + number * THREADS; }
    TILE_DEVICE static int slot(u32 rank, int number) { return (rank * (BINS + 1) + number) * sizeof(Sum); }

    TILE_DEVICE void find(const auto& keys, const auto& weights, Sum target, i64* result) {
        while (columns > u64(64 * STRIDE) << spread) ++spread;
        _Pragma("unroll 1") for (;;) {
            const i64 candidate = key.open_bits > 0 ? pass<true>(keys, weights) : pass<false>(keys, weights);
            share_bins();
            const Sum candidates = total_of(BINS), own_total = total_of(exchange.block.lane % BINS);
            if (candidates <= 1) {
                if (candidates == 1 ? candidate >= 0 : column_of(0) == 0) *result = candidate;
                return;
            }
            u32 digit = 0;
            Sum left = target;
            bool is_reached = false;
            TILE_UNROLL for (int number = BINS - 1; number >= 0; --number) {
                const Sum total = shuffle(own_total, number);
                if (total > 0 && !is_reached) digit = number, target = left, is_reached = total >= left;
                left -= total;
            }
            if (key.open_bits > 0) key.settle(digit);
            else position.settle(digit);
        }
    }

    TILE_DEVICE u32 column_of(u32 run) const { return run * STRIDE + (exchange.block.rank * THREADS + thread_index()) * CUTOFF_RUN; }

    // Returns the position of one of the thread's candidates, or -1.
    template <bool BY_KEY>
    TILE_DEVICE i64 pass(const auto& keys, const auto& weights) {
        TILE_UNROLL for (int number = 0; number < BINS; ++number) bin(number)[thread_index()] = 0;
        const int shift = BY_KEY ? key.shift() : position.shift();
        u64 still_live = 0;
        u32 count = 0, found = 0;
        _Pragma("unroll 1") for (u32 first = 0; first * STRIDE < columns; first += TOGETHER) {
            const auto column = [&](int run) { return column_of(first + run); };
            const auto bit = [&](int run) { return u64(1) << ((first + run) >> spread & 63); };
            Value values[TOGETHER][CUTOFF_RUN];
            Sum shares[TOGETHER][CUTOFF_RUN];
            TILE_UNROLL for (int run = 0; run < TOGETHER; ++run) {
                const int inside = live & bit(run) ? int(columns - column(run)) : 0;
                keys.load(values[run], column(run), inside), weights.load(shares[run], column(run), inside);
            }
            TILE_UNROLL for (int run = 0; run < TOGETHER; ++run) {
                if (!(live & bit(run))) continue;
                const u32 count_before = count;
                TILE_UNROLL for (int n = 0; n < CUTOFF_RUN; ++n) {
                    const Key own = Ordered<Value>::key(values[run][n]);
                    const u32 place = ~(column(run) + n);
                    const bool matches = (own & key.mask) == key.bits && (BY_KEY || (place & position.mask) == position.bits);
                    if (!matches || !(shares[run][n] > 0)) continue;
                    bin((BY_KEY ? u32(own >> shift) : place >> shift) % BINS)[thread_index()] += shares[run][n];
                    ++count, found = ~place;
                }
                still_live |= count > count_before ? bit(run) : 0;
            }
        }
        live = still_live, bin(BINS)[thread_index()] = count;
        return count > 0 ? i64(found) : -1;
    }

    // The exchange also ends the reading of this pass's bins.
    TILE_DEVICE void share_bins() {
        auto& block = exchange.block;
        block.sync();
        for (int number = block.warp; number <= BINS; number += THREADS / LANES) {
            Sum total = 0;
            TILE_UNROLL for (int first = 0; first < THREADS; first += LANES) total += bin(number)[first + block.lane];
            TILE_UNROLL for (u32 other = 1; other < LANES; other *= 2) total += shuffle(total, block.lane ^ other);
            exchange.template share<LANES - 1>(slot(block.rank, number), total);
        }
        exchange.complete(slot(BLOCKS, 0));
    }

    TILE_DEVICE Sum total_of(int number) const {
        Sum total = 0;
        TILE_UNROLL for (int rank = 0; rank < BLOCKS; ++rank) total += exchange.template get<Sum>(slot(rank, number));
        return total;
    }
};

}  // namespace tile
