// The warp that picks a chain's work items and their blocks of keys, and the three that keep one ring full each.
#pragma once
#include "mainloop/chained_layout.cuh"
#include "pipeline/key_lines.cuh"
#include "ptx/launch.cuh"

namespace tile {

enum class Role { SCHEDULER, QUERIES, KEYS, VALUES };

template <class Config, class Arguments>
struct ChainProducer {
    using Shared = ChainLayout<Config>;
    const Arguments& args;
    const Role role;
    typename Shared::Queue queue;
    typename Shared::QueryStages queries;
    typename Shared::KeyStages keys;
    typename Shared::ValueStages values;
    SlabItem<Config> item;

    TILE_DEVICE void run() {
        wait_for_earlier_launches();
        if (role == Role::SCHEDULER) schedule();
        else load_all();
    }

    TILE_DEVICE void schedule() {
        const u32 entries = item.entries(args.order);
        _Pragma("unroll 1") for (u32 number = block_index(); number < args.order.tiling.items; number = item_after(number)) {
            _Pragma("unroll 1") for (u32 entry = 0; entry < entries; ++entry) schedule(number * entries + entry);
        }
        enqueue(KeyBlock::NONE, KeyBlock::NONE);
    }

    TILE_DEVICE void schedule(u32 number) {
        item.find(args.order, number);
        KeyBlocks<Config, Arguments> blocks(args, item);
        // An item whose keys are all hidden still takes one block, which is not loaded.
        KeyBlock block{KeyBlock::TEAMS * KeyBlock::HIDDEN};
        _Pragma("unroll 1") for (bool is_first = true;; is_first = false) {
            const u32 following = blocks.next([&](u32 block) { fetch_lines(block); });
            if (following == KeyBlock::NONE) break;
            if (!is_first) enqueue(number, block.word);
            block.word = following;
        }
        enqueue(number, block.word | KeyBlock::LAST);
    }

    // Brings the table of a block's gathered keys to L1. Their loader would wait longer for it than it takes over the block.
    TILE_DEVICE void fetch_lines(u32 block) const {
        if constexpr (!Config::Keys::HAS_MAP) opaque(line_offset<typename Config::Keys>(args, item.batch, block * Config::KEYS));
    }

    // Where items differ in length, a block takes the next that is left.
    TILE_DEVICE u32 item_after(u32 number) const {
        if constexpr (Config::HAS_COUNTER) {
            if (args.takes_tickets) number = shuffle_word(thread_index() == 0 ? take_tickets(Config::counter(args), 1) : 0, 0);
        }
        return number + block_count();
    }

    TILE_DEVICE void enqueue(u32 number, u32 block) {
        queue.wait_until_empty();
        if (elect_one()) Shared::queued_item(queue.index) = number, Shared::queued_block(queue.index) = block, mbarrier_arrive(queue.full());
        sync_warp();
        queue.advance();
    }

    TILE_DEVICE void load_all() {
        _Pragma("unroll 1") for (KeyBlock block{KeyBlock::LAST};; sync_warp()) {
            const bool starts_item = block.has(KeyBlock::LAST);
            queue.wait_until_full();
            const u32 number = shuffle_word(Shared::queued_item(queue.index), 0);
            block.word = shuffle_word(Shared::queued_block(queue.index), 0);
            queue.release(queue.empty(), thread_index() % 32);
            queue.advance();
            if (number == KeyBlock::NONE) break;
            if (starts_item) item.find(args.order, number);
            if (role == Role::KEYS) load<typename Config::Keys, typename Shared::KeyRing>(keys, block, KeyBlock::MOVED_KEYS);
            else if (role == Role::VALUES) load_values(block);
            else if (starts_item) load_queries(number, !block.has(KeyBlock::LAST) || !block.is_unused());
        }
        if (role == Role::QUERIES) load_queries(KeyBlock::NONE, false);
        // A thread must outlive its own copies.
        if (Config::Keys::HAS_LINES && role == Role::KEYS) keys.drain();
        if (Config::Values::HAS_LINES && role == Role::VALUES) values.drain();
    }

    TILE_DEVICE void load_values(KeyBlock block) {
        if constexpr (!Config::VALUES_ARE_KEYS) load<typename Config::Values, typename Shared::ValueRing>(values, block, KeyBlock::MOVED_VALUES);
    }

    TILE_DEVICE void load_queries(u32 number, bool are_used) {
        queries.wait_until_empty();
        if (elect_one()) {
            // What lies in the slabs past the last row only reaches padding.
            SlabItem<Config> own = item;
            const u32 count = are_used ? smaller<u32>(args.slabs - item.first_slab, Config::SLABS) : 0;
            Shared::item_note(queries.index) = number;
            mbarrier_arrive_expecting(queries.full(), count * (Shared::QUERY_BYTES / Config::SLABS));
            _Pragma("unroll 1") for (u32 slab = 0; slab < count; ++slab) {
                const i32 row = own.enter(args.order, slab);
                const u32 first = Shared::QueryRing::address(queries.index) + slab * SLAB_ROWS * 128;
                Config::for_each_queries(args, [&](int part, auto tensor) {
                    TILE_UNROLL for (int panel = 0; panel < Shared::SCORE_PANELS; ++panel) {
                        const u32 to = first + part * Shared::QUERY_PART + panel * Shared::QueryTile::BYTES;
                        tma_load(tensor.map, tensor.corner(64 * panel, row, own.batch), to, queries.full(), false);
                    }
                });
            }
        }
        queries.advance();
    }

    // Calls `move(map, corner, offset)` for each box of a block of keys or of values.
    template <class Operand, class Move>
    TILE_DEVICE void for_boxes(u32 number, Move move) const {
        constexpr bool ARE_KEYS = same_type<Operand, typename Config::Keys>;
        constexpr int PANELS = ARE_KEYS ? Shared::SCORE_PANELS : Shared::SUM_PANELS;
        const OperandLines lines{ARE_KEYS ? i32(number * Config::KEYS) : 0, 0, item.batch};
        Operand::for_each_part(args, [&](int part, auto tensor) {
            TILE_UNROLL for (int panel = 0; panel < PANELS; ++panel) {
                const u32 first = (part * PANELS + panel) * Operand::Tile::BYTES;
                const auto in_panel = [&](const TensorMap* map, auto corner, u32 offset) { move(map, corner, first + offset); };
                const auto alone = [&](auto visit) { visit(0, tensor); };
                for_own_boxes<typename Operand::Tile, 64, 1>(alone, 0, lines, ARE_KEYS ? panel : number * PANELS + panel, in_panel);
            }
        });
    }

    // Fills the next stage of a ring, by TMA unless the block has the flag `moved`.
    template <class Operand, class Ring, class Stages>
    TILE_DEVICE void load(Stages& stage, KeyBlock block, u32 moved) {
        constexpr bool ARE_KEYS = same_type<Operand, typename Config::Keys>;
        const u32 address = Ring::address(stage.index);
        const bool by_lines = Operand::HAS_LINES && !block.is_unused() && (!Operand::HAS_MAP || block.has(moved));
        const bool by_tma = !by_lines && !block.is_unused();
        if constexpr (Operand::HAS_LINES) {
            if (by_lines) {
                KeyLines<Operand, Config::KEYS> picked;
                picked.find(args, item.batch, block.number());
                stage.wait_until_empty();
                picked.copy(args, address);
            }
        }
        if (!by_lines) stage.wait_until_empty();
        if (elect_one()) {
            if (ARE_KEYS) Shared::block_note(stage.index) = block.word;
            mbarrier_arrive_expecting(stage.full(), !by_tma ? 0 : ARE_KEYS ? Shared::KEY_BYTES : Shared::VALUE_BYTES);
            if constexpr (Operand::HAS_MAP) {
                const auto move = [&](const TensorMap* map, auto corner, u32 offset) { tma_load(map, corner, address + offset, stage.full(), false); };
                if (by_tma) for_boxes<Operand>(block.number(), move);
            }
        }
        if constexpr (Operand::HAS_LINES) arrive_after_copies(stage.full());
        stage.advance();
    }
};

}  // namespace tile
