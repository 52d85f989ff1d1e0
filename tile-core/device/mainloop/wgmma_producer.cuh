// The one thread that keeps the stages of the Hopper main loop full.
#pragma once
#include "mainloop/wgmma_stages.cuh"
#include "ptx/launch.cuh"

namespace tile {

template <class Config, class Arguments>
struct Producer {
    using Place = ClusterPlace<Config>;
    using Left = typename Config::Left;
    using Right = typename Config::Right;
    const Arguments& args;
    Stage<Config> stage;
    Work<Config> work;

    TILE_DEVICE void run() {
        prefetch();
        wait_for_earlier_launches();
        // Ping-pong consumers each walk an item of their own, so the tiles of two items alternate.
        const u32 step = Place::item_step(), run = Config::run(args);
        constexpr u32 WALKERS = Config::PING_PONG && Config::WALKS ? 2 : 1;
        for (u32 first = Place::first_item(); work.find(args, first); first += WALKERS * step) {
            for (u32 tile = 0; tile < run; ++tile) {
                _Pragma("unroll 1") for (u32 walker = 0; walker < WALKERS; ++walker) {
                    Work<Config> walked = work;
                    if (walker == 0 || walked.find(args, first + step)) load_tile(walked, run, tile);
                }
            }
        }
        // Other blocks release stages through this one's barriers, so it must outlive their last release.
        if constexpr (Place::BLOCKS > 1) {
            for (int n = 0; n < Config::STAGES; ++n, stage.advance()) mbarrier_wait(stage.emptied(), stage.parity ^ 1);
        }
    }

    // Starts the first stages on their way to L2 while the kernel before this one finishes.
    TILE_DEVICE void prefetch() {
        work.find(args, Place::first_item());
        Config::for_each_product(args, [&](u32 depth_tiles, auto left, auto right) {
            _Pragma("unroll 1") for (u32 k = 0; k < smaller<u32>(depth_tiles, Config::STAGES); ++k) {
                const auto fetch = [](const TensorMap* map, auto corner, u32) { tma_prefetch(map, corner); };
                const u32 depth = work.depth_part() * depth_tiles + k;
                own_boxes<Left, Place::ACROSS>(left, Place::column(), work, work.row(), depth, fetch);
                own_boxes<Right, Place::DOWN>(right, Place::row(), work, work.column(Config::run(args), 0), depth, fetch);
            }
        });
    }

    TILE_DEVICE void load_tile(const Work<Config>& work, u32 run, u32 tile) {
        Config::for_each_product(args, [&](u32 depth_tiles, auto left, auto right) {
            const u32 first = work.depth_part() * depth_tiles;
            _Pragma("unroll 1") for (u32 k = first; k < first + depth_tiles; ++k, stage.advance()) {
                mbarrier_wait(stage.emptied(), stage.parity ^ 1);
                mbarrier_arrive_expecting(stage.filled(), brings_positions(k) ? stage.BYTES : Left::VALUE_BYTES + Right::VALUE_BYTES);
                own_boxes<Left, Place::ACROSS>(left, Place::column(), work, work.row(), k,
                                               copy<Place::ACROSS>(stage.left(), Place::same_row()));
                own_boxes<Right, Place::DOWN>(right, Place::row(), work, work.column(run, tile), k,
                                              copy<Place::DOWN>(stage.right(), Place::same_column()));
            }
        });
    }

    // The narrowest box holds the positions for 128 elements of K, which may be two stages.
    TILE_DEVICE static bool brings_positions(u32 k) { return k * Config::DEPTH % 128 == 0; }

    template <u32 SHARERS>
    TILE_DEVICE auto copy(u32 destination, u16 blocks) const {
        return [destination, blocks, barrier = stage.filled()](const TensorMap* map, auto corner, u32 offset) {
            if constexpr (SHARERS > 1) tma_multicast(map, corner, destination + offset, barrier, blocks);
            else tma_load(map, corner, destination + offset, barrier);
        };
    }

    // Calls `move(map, corner, offset)` for this block's share of the boxes of an operand that `SHARERS` blocks use.
    template <class Operand, u32 SHARERS, class Parts, class Move>
    TILE_DEVICE static void own_boxes(Parts parts, u32 sharer, const Work<Config>& work, i32 first, u32 k, Move move) {
        constexpr int BOXES = Operand::EXTENT / Operand::BOX;
        const i32 depth = k * Config::DEPTH / (Operand::SPARSE ? 2 : 1);
        parts([&](int part, auto tensor) {
            const auto move_box = [&](i32 offset) {
                const i32 position = first + offset, line = part * Operand::EXTENT + offset;
                const u32* batch = work.item.batch;
                move(tensor.map, Operand::K_MAJOR ? tensor.corner(depth, position, batch) : tensor.corner(position, depth, batch),
                     line * Operand::LINE_BYTES);
                if constexpr (Operand::SPARSE) {
                    const auto corner = tensor.corner(tensor.first_position + depth / 4, position, batch);
                    if (brings_positions(k)) move(tensor.positions.map, corner, Operand::VALUE_BYTES + line * 16);
                }
            };
            TILE_UNROLL for (int box = 0; box < BOXES; box += BOXES % SHARERS ? 1 : SHARERS) {
                if constexpr (BOXES % SHARERS == 0) move_box((box + sharer) * Operand::BOX);
                // Boxes that cannot be shared out evenly go to each block in turn.
                else if ((part * BOXES + box + k) % SHARERS == sharer) move_box(box * Operand::BOX);
            }
        });
    }
};

}  // namespace tile
