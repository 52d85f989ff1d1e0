// What the main loops for chained products share. `src/program/chain/mod.rs` names a chain's parts.
#pragma once
#include "math/basic.h"
#include "scheduler/key_blocks.h"

namespace tile {

// One warp's slab, as the `Block` of the feeder or of the epilogue. Where registers are `SCARCE`, it shows the compiler that
// rows and keys have 31 bits, so that the feeder keeps no clamped copies of them. Elsewhere that costs some masks instructions.
template <class Config, bool SCARCE>
struct SlabBlock {
    const u32 warp, lane = thread_index() % Config::LANES;
    struct {
        SlabItem<Config> item;
    } work;
    i32 first_row = 0, first_column = 0;

    TILE_DEVICE void find(const SlabOrder& order, u32 number) {
        work.item.find(order, number);
        first_row = work.item.enter(order, warp);
    }

    TILE_DEVICE u32 batch(int dimension) const { return work.item.batch[dimension]; }
    TILE_DEVICE u32 depth_part() const { return work.item.part; }
    TILE_DEVICE i64 row() const { return SCARCE ? first_row & i32((1u << 31) - SLAB_ROWS) : first_row; }
    TILE_DEVICE i64 column() const { return first_column; }
    TILE_DEVICE static i64 keys(const auto& args) { return SCARCE ? args.keys & 0x7fffffff : args.keys; }
};

// The bytes from a batch entry's start to a key's line of the keys or of the values, or -1 if that is all zeros.
template <class Operand, class Arguments>
TILE_DEVICE i64 line_offset(const Arguments& args, const u32* batch, i32 key, int part = 0) {
    i64 line = key;
    if constexpr (Operand::HAS_LINES) {
        Point<0, 1> point{batch, 0, smaller<i32>(key, args.keys - 1)};
        run_once<Operand::template Lines>(args, point, point);
        line = point.outputs[0];
    }
    return key < args.keys && line >= 0 ? line * 2 * Operand::stride(args, part) : -1;
}

// Turns each block of a slab's scores into the second product's operand, and keeps the states of its rows.
template <class Config, class Block>
struct Feeding {
    static constexpr int ROWS = Config::HELD_ROWS, COLUMNS = SLAB_ROWS * Config::KEYS / Config::LANES / ROWS, PAIRS = ROWS * COLUMNS / 2;
    static constexpr bool IS_LAZY = Config::LAZY_TOTAL >= 0;
    static constexpr int TOTAL = IS_LAZY ? Config::LAZY_TOTAL : 0;
    // Only the maximum's own weight is exact in 16 bits. So a lazy softmax lets no other pass that is more than `GROWTH`
    // times all the earlier ones together, and none that is near the end of `f16`'s range.
    static constexpr f32 GROWTH = 3, HEAVIEST = 32768, ROOMY = 4 * GROWTH;
    using Feeder = typename Config::template Feeder<Block>;
    using QuickFeeder = typename Config::template QuickFeeder<Block>;

    // The source of either feeder.
    template <class Scores>
    struct Links {
        Scores& scores;
        i64 inputs[2];
        f32 states[Config::STATES + 1][ROWS], operands[Config::SUM_PARTS][ROWS][COLUMNS], rescale[ROWS], limit[ROWS];
        bool unsettled[ROWS];

        TILE_DEVICE Scores& multiply() const { return scores; }
    };

    Feeder feeder;
    QuickFeeder quick;
    typename Feeder::Item feeder_values;
    typename QuickFeeder::Item quick_values;
    f32 states[Config::STATES + 1][ROWS];
    f32 room;  // no more than any row's limit, and the same in every lane; 0 while the quick feeder may not be tried

    TILE_DEVICE Feeding(const auto& args, Block& block) : feeder(args, block), quick(args, block) {}

    TILE_DEVICE void begin() {
        feeder.begin(feeder_values), quick.begin(quick_values);
        TILE_UNROLL for (int n = 0; n < ROWS * Config::STATES; ++n) states[n / ROWS][n % ROWS] = Config::initial_state(n / ROWS);
        room = 0;
    }

    // Fills `operand`, one part after the other, and calls `rescale(factors)` if the sums so far must shrink.
    template <class Scores, class Words, class Rescale>
    TILE_DEVICE void take(bool is_masked, Scores& scores, Words& operand, Rescale rescale) {
        const bool is_done = (!IS_LAZY || room > 0) && !is_masked && run<IS_LAZY>(quick, quick_values, false, scores, operand, rescale);
        if (!is_done) run<false>(feeder, feeder_values, is_masked, scores, operand, rescale);
    }

    // A `GUESS` that leaves some row unsettled changes no state, and returns false.
    template <bool GUESS, class Body, class Scores, class Words, class Rescale>
    TILE_DEVICE bool run(Body& body, typename Body::Item& values, bool is_masked, Scores& scores, Words& operand, Rescale rescale) {
        Links<Scores> links{scores, {Block::keys(body.args), body.block.column() + body.thread_column}};
        copy_states(links.states, states);
        TILE_UNROLL for (int i = 0; IS_LAZY && !GUESS && i < ROWS; ++i) links.limit[i] = limit(i);
        body.tile(values, links);
        // Scores lie just as the next instruction wants its operand: in pairs of keys, which alternate between rows.
        TILE_UNROLL for (int n = 0; n < Config::SUM_PARTS * PAIRS; ++n) {
            const f32* pair = links.operands[n / PAIRS][n % ROWS] + n % PAIRS / ROWS * 2;
            hold(operand[n / 4][n % 4], pair);
        }
        if (GUESS && !are_within_limits(links.states[TOTAL])) return false;
        copy_states(states, links.states);
        if constexpr (IS_LAZY && !GUESS) {
            const bool is_roomy = !any_lane(!((limit(0) >= ROOMY) & (limit(ROWS - 1) >= ROOMY)));
            // A row that a mask left few keys would be outweighed by the next block, and the guess wasted.
            const bool is_settled = !any_lane(links.unsettled[0] | links.unsettled[ROWS - 1]) & (is_roomy | !is_masked);
            room = !is_settled ? 0 : is_roomy ? ROOMY : GROWTH;
        }
        if constexpr (Config::RESCALES && !GUESS) rescale(links.rescale);
        return true;
    }

    // Rounding a pair only after the vote would take twice the registers.
    TILE_DEVICE static void hold(u32& word, const f32* pair) { word = opaque(convert_pair<typename Config::Element>(pair[0], pair[1])); }
    TILE_DEVICE static void hold(f32 (&unrounded)[2], const f32* pair) { unrounded[0] = pair[0], unrounded[1] = pair[1]; }

    // Gives the final states. Until now each lane has summed only its own keys.
    TILE_DEVICE void finish(f32 (&results)[Config::STATES + 1][ROWS]) const {
        copy_states(results, states);
        TILE_UNROLL for (int n = 0; n < ROWS * Config::STATES; ++n) {
            f32& result = results[n / ROWS][n % ROWS];
            if (Config::is_sum(n / ROWS)) result = row_sum(result);
        }
    }

    // The largest weight for which a row keeps its maximum.
    TILE_DEVICE f32 limit(int i) const { return math::min(GROWTH * math::max(row_sum(states[TOTAL][i]), 1.0f), HEAVIEST); }

    // Whether no weight of a block passed its row's limit, given each lane's new total. What a lane has added bounds its
    // weights, with a margin for rounding. A shuffle or a branch here would keep the operand's rounding from overlapping.
    TILE_DEVICE bool are_within_limits(const f32 (&totals)[ROWS]) const {
        const auto is_within = [&](int i) {
            return totals[i] - states[TOTAL][i] < 0.9f * math::max(room, math::min(GROWTH * states[TOTAL][i], HEAVIEST));
        };
        return !any_lane(!(is_within(0) & is_within(ROWS - 1)));
    }

    TILE_DEVICE f32 row_sum(f32 value) const {
        TILE_UNROLL for (u32 bit = 1; bit < Config::LANES; bit *= 2) {
            if (Config::ROW_LANES & bit) value += shuffle(value, feeder.block.lane ^ bit);
        }
        return value;
    }

    TILE_DEVICE static void copy_states(auto& to, const auto& from) {
        TILE_UNROLL for (int n = 0; n < ROWS * Config::STATES; ++n) to[n / ROWS][n % ROWS] = from[n / ROWS][n % ROWS];
    }
};

// The source of the epilogue.
template <class Config, class Sums>
struct Finished {
    Sums sums;
    f32 states[Config::STATES + 1][Config::HELD_ROWS];

    TILE_DEVICE Sums multiply(auto...) const { return sums; }
};

// Takes `COUNT` sums, which lie in pairs as scores do, from one block of keys to the next. Tensor cores lose bits of a long
// sum, so after each `Config::LONGEST_RUN` blocks it is moved to a total. That is seldom enough for local memory.
template <class Config, int COUNT>
struct LongSums {
    static constexpr int ROWS = Config::HELD_ROWS;
    volatile f32 totals[Config::LONGEST_RUN ? COUNT : 1];
    f32 factors[ROWS] = {};  // by which the totals are still to be rescaled
    bool has_totals = false;

    TILE_DEVICE void rescale(f32 (&sums)[COUNT], const f32 (&by)[ROWS]) {
        TILE_UNROLL for (int n = 0; n < COUNT; ++n) sums[n] *= by[n / 2 % ROWS];
        TILE_UNROLL for (int i = 0; i < ROWS; ++i) factors[i] *= by[i];
    }

    // Returns whether the sums, of so many `blocks`, have been moved, so that the next block must replace them.
    TILE_DEVICE bool carry_on(f32 (&sums)[COUNT], u32 blocks) {
        if constexpr (Config::LONGEST_RUN > 0) {
            if (blocks != Config::LONGEST_RUN) return false;
            add_to(sums);
            TILE_UNROLL for (int n = 0; n < COUNT; ++n) totals[n] = sums[n];
            TILE_UNROLL for (f32& factor : factors) factor = 1;
            return has_totals = true;
        }
        return false;
    }

    TILE_DEVICE void add_to(f32 (&sums)[COUNT]) {
        if constexpr (Config::LONGEST_RUN > 0) {
            if (!has_totals) return;
            TILE_UNROLL for (int n = 0; n < COUNT; ++n) sums[n] = math::mul_add(f32(totals[n]), factors[n / 2 % ROWS], sums[n]);
            has_totals = false;
        }
    }
};

}  // namespace tile
