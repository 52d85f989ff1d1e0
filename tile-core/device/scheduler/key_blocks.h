// Which blocks of keys a work item of a chain visits. A warp surveys 32 at a time, and passes over the hidden ones.
#pragma once
#include "body.h"
#include "collective.h"
#include "scheduler/slabs.h"

namespace tile {

// A block's number, with what the survey found. `MASKED` and `HIDDEN` are each the first of three bits, one for each
// *team* of four slabs.
struct KeyBlock {
    static constexpr u32 MASKED = 1, HIDDEN = 8, LAST = 64, MOVED_KEYS = 128, MOVED_VALUES = 256, FLAGS = 512, NONE = ~0u;
    static constexpr u32 TEAMS = 7;
    u32 word;

    TILE_DEVICE u32 number() const { return word / FLAGS; }
    TILE_DEVICE bool has(u32 flag, u32 team = 0) const { return word >> team & flag; }
    TILE_DEVICE bool is_unused() const { return (word / HIDDEN & TEAMS) == TEAMS; }
};

// The block and the links of a body that runs at one point, which may be another in each thread.
template <int INPUTS, int OUTPUTS>
struct Point {
    const u32* entry;
    i32 at_row = 0, at_column = 0;
    i64 inputs[INPUTS + 1], outputs[OUTPUTS + 1];

    TILE_DEVICE u32 batch(int dimension) const { return entry[dimension]; }
    TILE_DEVICE i64 row() const { return at_row; }
    TILE_DEVICE i64 column() const { return at_column; }
};

// The parts of a split take the blocks in turn, so that they have equal work whatever a mask hides. The last block comes
// first: it is the likeliest to be masked, and to have a row's largest score.
template <class Config, class Arguments>
struct KeyBlocks {
    static constexpr int ROW_VALUES = Config::SURVEYED_ROW_VALUES;
    const Arguments& args;
    const u32 lane = thread_index() % 32, parts = Config::SPLITS ? args.order.parts.value : 1;
    const u32 count = (u32(args.keys) + Config::KEYS - 1) / Config::KEYS;
    const u32* batch;
    // The least and the most of each of the rows' values, in the team that has this lane's place among four.
    i64 bounds[2 * ROW_VALUES + 1];
    u32 idle_teams;  // those with no rows
    i32 unsurveyed;  // the next block to survey
    u32 waiting = 0;  // the lanes whose blocks are still to be visited
    KeyBlock own;

    TILE_DEVICE KeyBlocks(const Arguments& args, const SlabItem<Config>& item) : args(args), batch(item.batch), unsurveyed(count - 1 - item.part) {
        const u32 teams = (smaller<u32>(args.slabs - item.first_slab, Config::SLABS) + 3) / 4;
        idle_teams = KeyBlock::TEAMS << teams & KeyBlock::TEAMS;
        if constexpr (ROW_VALUES > 0) bound_rows(item, smaller(lane % 4, teams - 1));
    }

    TILE_DEVICE static void widen(i64* bounds, int n, i64 least, i64 most) {
        bounds[2 * n] = smaller(bounds[2 * n], least);
        bounds[2 * n + 1] = -1 - smaller(-1 - bounds[2 * n + 1], -1 - most);
    }

    TILE_DEVICE void widen_over_lanes(i64* bounds, u32 first_bit, u32 end_bit) const {
        TILE_UNROLL for (u32 bit = first_bit; bit < end_bit; bit *= 2) {
            TILE_UNROLL for (int n = 0; n < ROW_VALUES; ++n) widen(bounds, n, shuffle(bounds[2 * n], lane ^ bit), shuffle(bounds[2 * n + 1], lane ^ bit));
        }
    }

    TILE_DEVICE void bound_rows(SlabItem<Config> item, u32 team) {
        const i32 first = item.enter(args.order, 4 * team);
        const i32 last = smaller<i32>(item.enter(args.order, 4 * team + 3) + SLAB_ROWS, args.rows) - 1;
        Point<0, ROW_VALUES> row{batch};
        TILE_UNROLL for (int n = 0; n < ROW_VALUES; ++n) bounds[2 * n] = ~0ull >> 1, bounds[2 * n + 1] = ~bounds[2 * n];
        _Pragma("unroll 2") for (u32 pass = 0; pass < 4 * SLAB_ROWS / 8; ++pass) {
            row.at_row = smaller<i32>(first + 8 * pass + lane / 4, last);
            run_once<Config::template SurveyOfRows>(args, row, row);
            TILE_UNROLL for (int n = 0; n < ROW_VALUES; ++n) widen(bounds, n, row.outputs[n], row.outputs[n]);
        }
        widen_over_lanes(bounds, 4, 32);
    }

    // Surveys a block for this lane's team, or `for_all`. It sets the first team's flags.
    TILE_DEVICE KeyBlock survey(u32 number, bool for_all) const {
        Point<2 * ROW_VALUES, 4> point{batch, 0, i32(smaller(number, count - 1) * Config::KEYS)};
        TILE_UNROLL for (int n = 0; n < 2 * ROW_VALUES; ++n) point.inputs[n] = bounds[n];
        if (for_all) widen_over_lanes(point.inputs, 1, 4);
        run_once<Config::template SurveyOfBlock>(args, point, point);
        const bool is_ragged = point.at_column + Config::KEYS > i32(args.keys);
        return {number * KeyBlock::FLAGS | (point.outputs[0] ? KeyBlock::HIDDEN : 0) | (point.outputs[1] && !is_ragged ? 0 : KeyBlock::MASKED)
            | (point.outputs[2] ? 0 : KeyBlock::MOVED_KEYS) | (point.outputs[3] ? 0 : KeyBlock::MOVED_VALUES)};
    }

    // The word of the next block that is not hidden from the whole item, or `NONE`. A lane that finds such a block calls
    // `found(number)`, well before that block is given.
    TILE_DEVICE u32 next(auto found) {
        _Pragma("unroll 1") for (; waiting == 0; unsurveyed -= 32 * parts) {
            if (unsurveyed < 0) return KeyBlock::NONE;
            const u32 number = unsurveyed - lane * parts;
            own = survey(number, true);
            const bool is_visited = number < count && !own.has(KeyBlock::HIDDEN);
            if (is_visited) found(number);
            waiting = ballot(is_visited);
        }
        const KeyBlock block{shuffle_word(own.word, lowest_lane(waiting))};
        waiting &= waiting - 1;
        u32 word = block.word | idle_teams * KeyBlock::HIDDEN;
        if (block.has(KeyBlock::MASKED)) {
            const KeyBlock of_team = ROW_VALUES > 0 ? survey(block.number(), false) : block;
            word = (word - KeyBlock::MASKED) | (ballot(of_team.has(KeyBlock::MASKED)) & KeyBlock::TEAMS) * KeyBlock::MASKED;
            word |= (ballot(of_team.has(KeyBlock::HIDDEN)) & KeyBlock::TEAMS) * KeyBlock::HIDDEN;
        }
        return word;
    }
};

}  // namespace tile
