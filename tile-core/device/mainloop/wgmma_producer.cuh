// Keeps the stages of the Hopper main loop full. One thread does it, or the whole warpgroup if rows are gathered. The
// other three warps take turns to copy those windows of a computed operand that TMA cannot.
#pragma once
#include "mainloop/wgmma_layout.cuh"
#include "ptx/launch.cuh"

namespace tile {

template <class Config>
struct GatheredRows;

// What a block sends to L2 under programmatic dependent launch, while the kernel before it is still ending.
struct Prefetch {
    // The stages that are sent, and the blocks that share that for each operand: a power of two, or 0.
    u32 stages, left_turns, right_turns;
    // The stages that a block loads before it lets the next launch start.
    u32 stages_before_next;
};

template <class Config, class Arguments>
struct Producer {
    using Place = ClusterPlace<Config>;
    using Shared = SharedLayout<Config>;
    using Left = typename Config::Left;
    using Right = typename Config::Right;
    static constexpr int DEPTH = Config::DEPTH, PANELS = Config::PANELS;
    static constexpr u32 LEFT_SHARERS = Left::COMPUTED ? 1 : Place::ACROSS, RIGHT_SHARERS = Right::COMPUTED ? 1 : Place::DOWN;
    const Arguments& args;
    const bool drives_tma;
    const u32 warp;
    typename Shared::Stages stage;
    Work<Config> work;
    u32 stages_loaded = 0, copying_warp = 1;

    TILE_DEVICE void run() {
        if constexpr (Config::PREFETCHES) {
            if (drives_tma) prefetch();
            else if constexpr (Config::COPIES) prefetch_windows();
        }
        wait_for_earlier_launches();
        // Ping-pong consumers each walk an item of their own, so the tiles of two items alternate.
        const u32 step = Place::item_step(), run = Config::run(args);
        constexpr u32 WALKERS = Config::PING_PONG && Config::WALKS ? 2 : 1;
        for (u32 first = Place::first_item(); work.find(args, first); first += WALKERS * step) {
            for (u32 tile = 0; tile < run; ++tile) {
                _Pragma("unroll 1") for (u32 walker = 0; walker < WALKERS; ++walker) {
                    Work<Config> walked = work;
                    if (walker == 0 || walked.find(args, first + step)) load_tile(walked, tile);
                }
            }
        }
        if constexpr (Config::PREFETCHES) allow_next_launch();
        // Other blocks release stages through this one's barriers, and a gathering thread's copies are its own, so it
        // must outlive the last release.
        if (Config::GATHERS || (Place::BLOCKS > 1 && drives_tma)) stage.drain();
    }

    TILE_DEVICE OperandLines left_lines(const Work<Config>& work) const { return {work.row(), work.left_end(args), work.operand_batch()}; }
    TILE_DEVICE OperandLines right_lines(const Work<Config>& work, u32 tile) const {
        return {work.column(Config::run(args), tile), work.right_end(args), work.operand_batch()};
    }

    // The blocks that want the same stages take turns.
    TILE_DEVICE void prefetch() {
        if (args.prefetch.stages_before_next == 0) allow_next_launch();
        work.find(args, Place::first_item());
        const u32 stages = args.prefetch.stages, left_turns = args.prefetch.left_turns, right_turns = args.prefetch.right_turns;
        const auto fetch = [](const TensorMap* map, auto corner, u32) { tma_prefetch(map, corner); };
        Config::for_each_product(args, [&](u32, auto left, auto right) {
            const u32 first = work.stages(args).first;
            _Pragma("unroll 1") for (u32 k = work.item.column & (left_turns - 1); left_turns && k < stages; k += left_turns) {
                for_stage_boxes<Left, DEPTH, PANELS, LEFT_SHARERS>(left, Place::column(), left_lines(work), first + k, fetch);
            }
            _Pragma("unroll 1") for (u32 k = work.item.row & (right_turns - 1); right_turns && k < stages; k += right_turns) {
                for_stage_boxes<Right, DEPTH, PANELS, RIGHT_SHARERS>(right, Place::row(), right_lines(work, 0), first + k, fetch);
            }
        });
    }

    // The first stages' scales would otherwise queue behind all that TMA prefetches.
    TILE_DEVICE void prefetch_windows() {
        work.find(args, Place::first_item());
        const u32 line = Left::COMPUTED ? work.row() : work.column(Config::run(args), 0), k = work.stages(args).first + warp - 1;
        Config::with_copies(args, work, line, k * DEPTH, [](auto... copies) { (copies.prefetch(), ...); });
    }

    TILE_DEVICE void load_tile(const Work<Config>& work, u32 tile) {
        const OperandLines rows = left_lines(work), columns = right_lines(work, tile);
        const u32 panel_bytes = (Config::GATHERS ? 0 : Left::arriving(rows.end - rows.first)) + Right::arriving(columns.end - columns.first);
        const auto gathered = [&] {
            if constexpr (Config::GATHERS) return GatheredRows<Config>(args, work);
            else return 0;
        }();
        Config::for_each_product(args, [&](u32 count, auto left, auto right) {
            const StageRange range = work.stages(args, count);
            _Pragma("unroll 1") for (u32 k = range.first; k < range.first + range.count; ++k, stage.advance()) {
                const u32 to_left = Shared::LeftRing::address(stage.index), to_right = Shared::RightRing::address(stage.index);
                if constexpr (Config::COPIES) {
                    if (!drives_tma && warp == copying_warp) copy_windows(work, tile, k);
                    copying_warp = copying_warp % 3 + 1;
                }
                // A warp that has no part in a stage could miss its phase.
                if (drives_tma || Config::GATHERS) stage.wait_until_empty();
                if (drives_tma) {
                    const u32 metadata_bytes = brings_metadata(k, DEPTH) ? Left::METADATA_BYTES + Right::METADATA_BYTES : 0;
                    mbarrier_arrive_expecting(stage.full(), PANELS * panel_bytes + metadata_bytes);
                    for_stage_boxes<Left, DEPTH, PANELS, LEFT_SHARERS>(left, Place::column(), rows, k, copy<LEFT_SHARERS>(to_left, Place::same_row()));
                    for_stage_boxes<Right, DEPTH, PANELS, RIGHT_SHARERS>(right, Place::row(), columns, k, copy<RIGHT_SHARERS>(to_right, Place::same_column()));
                }
                if constexpr (Config::PREFETCHES) {
                    if (drives_tma && ++stages_loaded == args.prefetch.stages_before_next) allow_next_launch();
                }
                if constexpr (Config::GATHERS) gathered.copy(args, k, to_left, stage.full());
            }
        });
    }

    TILE_DEVICE void copy_windows(const Work<Config>& work, u32 tile, u32 k) const {
        Config::with_copies(args, work, Left::COMPUTED ? work.row() : work.column(Config::run(args), tile), k * DEPTH, [&](auto... copies) {
            (copies.start(), ...);
            stage.wait_until_empty();
            (copies.finish(Left::COMPUTED ? Shared::LeftRing::offset(stage.index) : Shared::RightRing::offset(stage.index)), ...);
        });
        sync_warp();
        if (thread_index() % 32 == 0) mbarrier_arrive(stage.full());
        sync_warp();
    }

    template <u32 SHARERS>
    TILE_DEVICE auto copy(u32 destination, u16 blocks) const {
        return [destination, blocks, barrier = stage.full(), streams = args.streams_operands](const TensorMap* map, auto corner, u32 offset) {
            if constexpr (SHARERS > 1) tma_multicast(map, corner, destination + offset, barrier, blocks, streams);
            else tma_load(map, corner, destination + offset, barrier, streams);
        };
    }
};

}  // namespace tile
