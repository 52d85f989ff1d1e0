// The loop for two chained products on `mma.sync` and MFMA. A block takes one work item, and each warp one of its slabs.
// The next block of keys and values is copied while this one is multiplied.
#pragma once
#include "chain.h"
#include "mainloop/multistage_operand.h"
#include "ptx/launch.cuh"

namespace tile {

// A thread's share of the copies that fill a tile, each line from a place of its own.
template <class Config, class Tile>
struct LineCopies {
    static constexpr int ACROSS = Tile::PANEL / 16, DOWN = Config::SLABS * Config::LANES / ACROSS;
    static constexpr int PASSES = (Tile::LINES + DOWN - 1) / DOWN, LINE_BYTES = Tile::PANELS * Tile::PANEL;
    typename Config::Vendor::template Copy<2, 16, true> copies[PASSES][Tile::PANELS];

    // Calls `act(pass, line)` for each of the thread's lines.
    template <class Act>
    TILE_DEVICE static void for_lines(Act act) {
        TILE_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
            const u32 line = thread_index() / ACROSS + pass * DOWN;
            if ((pass + 1) * DOWN <= Tile::LINES || line < Tile::LINES) act(pass, line);
        }
    }

    TILE_DEVICE static u32 byte(int panel) { return panel * Tile::PANEL + thread_index() % ACROSS * 16; }

    // A line has `bytes` from `offset(line)` after `first` on, or none if that is negative. The rest is zeros.
    template <class Offset>
    TILE_DEVICE void start(u32 tile, const void* first, i32 bytes, Offset offset) {
        for_lines([&](int pass, u32 line) {
            const i64 own = offset(line);
            TILE_UNROLL for (int panel = 0; panel < Tile::PANELS; ++panel) {
                const i32 left = own < 0 ? 0 : bytes - i32(byte(panel));
                const u8* from = static_cast<const u8*>(first) + (left > 0 ? own + byte(panel) : 0);
                copies[pass][panel].start(tile + Tile::offset(line, byte(panel)), from, left > 0 ? smaller(left, 16) : 0);
            }
        });
    }

    // The same where every line is whole, and they are `stride` bytes apart. That takes a fifth of the instructions.
    TILE_DEVICE void start_whole(u32 tile, const void* first, i64 stride) {
        const u8* from = static_cast<const u8*>(first) + thread_index() / ACROSS * stride;
        for_lines([&](int pass, u32 line) {
            TILE_UNROLL for (int panel = 0; panel < Tile::PANELS; ++panel) {
                copies[pass][panel].start(tile + Tile::offset(line, byte(panel)), from + pass * DOWN * stride + byte(panel), 16);
            }
        });
    }

    TILE_DEVICE void finish(u32 tile) {
        for_lines([&](int pass, u32 line) {
            TILE_UNROLL for (int panel = 0; panel < Tile::PANELS; ++panel) copies[pass][panel].finish(tile + Tile::offset(line, byte(panel)));
        });
    }
};

template <class Config, class Arguments>
struct ChainMultistage {
    using Vendor = typename Config::Vendor;
    using QueryTile = typename Config::Queries::Tile;
    using KeyTile = typename Config::Keys::Tile;
    using ValueTile = typename Config::Values::Tile;
    // On NVIDIA, the widest blocks and the survey's bounds of several values leave no registers.
    using Slab = SlabBlock<Config, (Config::LANES == 32 && Config::KEYS == 128 && Config::SURVEYED_ROW_VALUES > 1)>;
    // An MFMA's lane holds adjacent positions of A, so there the keys and values are A.
    static constexpr bool SWAPPED = Config::LANES == 64;
    // A lane has 16 bytes of an operand for each slice of K.
    static constexpr int ROWS = Config::HELD_ROWS, UNIT_SUMS = 4 * ROWS, SLICE = Config::LANES / 2;
    static constexpr int SCORE_SLICES = QueryTile::DEPTH / SLICE;
    static constexpr int SCORE_PARTS = Config::SCORE_PARTS, SUM_PARTS = Config::SUM_PARTS, SUM_SLICES = Config::KEYS / SLICE;
    static constexpr u32 VALUES = SCORE_PARTS * KeyTile::BYTES, STAGE_BYTES = VALUES + SUM_PARTS * ValueTile::BYTES;
    // Queries that stay in registers only pass through the stages' memory.
    static constexpr u32 QUERIES = Config::HOLDS_QUERIES ? 0 : 2 * STAGE_BYTES;

    // A thread's sums for so many `PARTS` of a slab by `COLUMNS`, in units of 16.
    template <int PARTS, int COLUMNS>
    struct Sums {
        static constexpr int UNITS = COLUMNS / 16, COUNT = PARTS * UNITS * UNIT_SUMS;
        f32 value[COUNT] = {};

        TILE_DEVICE f32 at(int part, int i, int j) const { return value[(part * UNITS + j / 4) * UNIT_SUMS + (SWAPPED ? j % 4 : Vendor::place(i, j % 4))]; }

        // Adds a slice of the product of `left` and a part of the tiles at `tiles`.
        template <class Tile>
        TILE_DEVICE void add(int part, const Registers<4>& left, u32 tiles, int slice) {
            TILE_UNROLL for (int unit = 0; unit < UNITS; ++unit) {
                Registers<4> right;
                Vendor::template load<Tile, SWAPPED>(right, tiles + part * Tile::BYTES, thread_index() % Config::LANES, 0, 16 * unit, 2 * SLICE * slice);
                f32 sums[UNIT_SUMS];
                const int first = (part * UNITS + unit) * UNIT_SUMS;
                TILE_UNROLL for (int n = 0; n < UNIT_SUMS; ++n) sums[n] = value[first + n];
                Vendor::template multiply<2>(sums, SWAPPED ? right : left, SWAPPED ? left : right, 0);
                TILE_UNROLL for (int n = 0; n < UNIT_SUMS; ++n) value[first + n] = sums[n];
            }
        }
    };
    using Totals = Sums<SUM_PARTS, ValueTile::EXTENT>;

    const Arguments& args;
    Slab slab{shuffle_word(thread_index() / Config::LANES, 0)};
    Totals sums;
    u32 summed = 0;

    TILE_DEVICE void run() {
        Feeding<Config, Slab> feeding(args, slab);
        LongSums<Config, Totals::COUNT> long_sums;
        u32 number = block_index() * slab.work.item.entries(args.order);
        _Pragma("unroll 1") for (;; ++number) {
            sum_entry(number, feeding, long_sums);
            if (slab.work.item.is_last_entry(args.order)) break;
            sync_block();
        }

        long_sums.add_to(sums.value);
        Finished<Config, Totals> finished{sums};
        feeding.finish(finished.states);
        // The item's number takes fewer registers to hold than its coordinates.
        if constexpr (Config::LANES == 32) slab.find(args.order, opaque(number));
        slab.first_column = 0;
        run_once<Config::template Epilogue>(args, slab, finished);
    }

    TILE_DEVICE void sum_entry(u32 number, Feeding<Config, Slab>& feeding, LongSums<Config, Totals::COUNT>& long_sums) {
        SlabItem<Config> item;
        item.find(args.order, number);
        slab.find(args.order, number);
        Registers<4> queries[SCORE_PARTS * SCORE_SLICES];
        TILE_UNROLL for (int part = 0; part < SCORE_PARTS; ++part) copy_queries(item, part);
        Vendor::commit();
        Vendor::template wait<0>();
        sync_block();
        if constexpr (Config::HOLDS_QUERIES) {
            TILE_UNROLL for (int n = 0; n < SCORE_PARTS * SCORE_SLICES; ++n) load_queries(queries[n], n);
            sync_block();
        }

        feeding.begin();
        KeyBlocks<Config, Arguments> blocks(args, item);
        KeyBlock block{KeyBlock::NONE};
        _Pragma("unroll 1") for (u32 stage = 0;; stage = STAGE_BYTES - stage) {
            const KeyBlock following{blocks.next([](u32) {})};
            LineCopies<Config, KeyTile> keys[SCORE_PARTS];
            LineCopies<Config, ValueTile> values[SUM_PARTS];
            const u32 other = STAGE_BYTES - stage;
            if (following.word != KeyBlock::NONE) {
                TILE_UNROLL for (int part = 0; part < SCORE_PARTS; ++part) {
                    start<typename Config::Keys, KeyTile::K_MAJOR, SWAPPED>(keys[part], part, other + part * KeyTile::BYTES, item, following);
                }
                TILE_UNROLL for (int part = 0; part < SUM_PARTS; ++part) {
                    start<typename Config::Values, !ValueTile::K_MAJOR, false>(values[part], part, other + VALUES + part * ValueTile::BYTES, item, following);
                }
                Vendor::commit();
            }

            if (!block.has(KeyBlock::HIDDEN, slab.warp / 4) && slab.first_row < args.rows) {
                Sums<SCORE_PARTS, Config::KEYS> scores;
                TILE_UNROLL for (int n = 0; n < SCORE_PARTS * SCORE_SLICES; ++n) {
                    if constexpr (!Config::HOLDS_QUERIES) load_queries(queries[n], n);
                    scores.template add<KeyTile>(n / SCORE_SLICES, queries[n], stage, n % SCORE_SLICES);
                }
                slab.first_column = block.number() * Config::KEYS;
                u32 operand[SUM_PARTS * SUM_SLICES][4];
                feeding.take(block.has(KeyBlock::MASKED, slab.warp / 4), scores, operand, [&](const auto& by) { long_sums.rescale(sums.value, by); });
                if (long_sums.carry_on(sums.value, summed)) sums = {}, summed = 0;
                ++summed;
                TILE_UNROLL for (int n = 0; n < SUM_PARTS * SUM_SLICES; ++n) {
                    const u32* words = operand[n];
                    sums.template add<ValueTile>(n / SUM_SLICES, {{words[0], words[1], words[2], words[3]}}, stage + VALUES, n % SUM_SLICES);
                }
            }

            if (following.word == KeyBlock::NONE) break;
            TILE_UNROLL for (int part = 0; part < SCORE_PARTS; ++part) keys[part].finish(other + part * KeyTile::BYTES);
            TILE_UNROLL for (int part = 0; part < SUM_PARTS; ++part) values[part].finish(other + VALUES + part * ValueTile::BYTES);
            Vendor::template wait<0>();
            sync_block();
            block = following;
        }
    }

    TILE_DEVICE void copy_queries(const SlabItem<Config>& item, int part) const {
        using Queries = typename Config::Queries;
        const auto* first = Queries::data(args, Point<0, 0>{item.batch}, part);
        LineCopies<Config, QueryTile> copies;
        copies.start(QUERIES + part * QueryTile::BYTES, first, 2 * Queries::length(args, part), [&](u32 line) -> i64 {
            SlabItem<Config> own = item;
            const i32 row = own.enter(args.order, line / SLAB_ROWS) + line % SLAB_ROWS;
            const i64 entry = Queries::data(args, Point<0, 0>{own.batch}, part) - first;
            return row < args.rows ? 2 * (entry + row * Queries::stride(args, part)) : -1;
        });
        copies.finish(QUERIES + part * QueryTile::BYTES);
    }

    // Loads the `n`th slice, counted through all the parts.
    TILE_DEVICE void load_queries(Registers<4>& queries, int n) const {
        const u32 tile = QUERIES + n / SCORE_SLICES * QueryTile::BYTES;
        Vendor::template load<QueryTile, !SWAPPED>(queries, tile, slab.lane, SLAB_ROWS * slab.warp, 0, 2 * SLICE * (n % SCORE_SLICES));
    }

    // Starts to copy a block, whose lines are its keys if `BY_KEY`. If it `INTERLEAVES`, each two units of 16 take turns
    // with four keys, so that a lane's scores are of the eight adjacent keys that it needs as an operand.
    template <class Operand, bool BY_KEY, bool INTERLEAVES, class Copies>
    TILE_DEVICE void start(Copies& copies, int part, u32 tile, const SlabItem<Config>& item, KeyBlock block) const {
        const auto* first = Operand::data(args, Point<0, 0>{item.batch}, part);
        const i32 first_key = block.number() * Config::KEYS;
        const u32 length = Operand::length(args, part);
        const i64 stride = Operand::stride(args, part);
        if constexpr (BY_KEY) {
            const bool is_whole = first_key + Config::KEYS <= i32(args.keys) && 2 * length == Copies::LINE_BYTES;
            if (!INTERLEAVES && !Operand::HAS_LINES && is_whole) return copies.start_whole(tile, first + first_key * stride, 2 * stride);
            copies.start(tile, first, 2 * length, [&](u32 line) {
                const u32 key = INTERLEAVES ? (line & ~28) | (line & 12) << 1 | (line & 16) >> 2 : line;
                return line_offset<Operand>(args, item.batch, first_key + key, part);
            });
        } else {
            const auto offset = [&](u32 line) { return line < length ? 2 * i64(line) * stride : -1; };
            copies.start(tile, first + first_key, 2 * smaller<i32>(args.keys - first_key, Config::KEYS), offset);
        }
    }
};

template <class Config, class Arguments>
TILE_DEVICE void chained_main_loop(const Arguments& args) {
    allow_next_launch();
    wait_for_earlier_launches();
    ChainMultistage<Config, Arguments>{args}.run();
}

}  // namespace tile
