// What the producer and the consumers of the Hopper main loop agree on: where things are in shared memory.
#pragma once
#include "pipeline/operand.cuh"
#include "pipeline/pipeline.cuh"
#include "scheduler/persistent.cuh"

namespace tile {

// The barriers come first, then the rings, then what the epilogue stages and exchanges, then what helpers hand over.
template <class Config>
struct SharedLayout {
    // Both operands are used up together, so one pipeline guards both rings, whose stages alternate.
    using Stages = Pipeline<Config::STAGES, 0, ClusterPlace<Config>::BLOCKS>;
    static constexpr u32 LEFT_BYTES = Config::PANELS * Config::Left::BYTES, STAGE_BYTES = LEFT_BYTES + Config::PANELS * Config::Right::BYTES;
    using LeftRing = OperandRing<typename Config::Left, Config::BARRIER_BYTES, STAGE_BYTES>;
    using RightRing = OperandRing<typename Config::Right, Config::BARRIER_BYTES + LEFT_BYTES, STAGE_BYTES>;
    static constexpr u32 STAGING_OFFSET = Config::BARRIER_BYTES + Config::STAGES * STAGE_BYTES;

    // Each consumer has two barriers for its cluster exchange, and one that gives it its turn to multiply.
    TILE_DEVICE static u32 exchange_barriers(u32 consumer) { return shared_address(shared_memory()) + Stages::END + 24 * consumer; }
    TILE_DEVICE static u32 turn_barrier(u32 consumer) { return exchange_barriers(consumer) + 16; }

    // One thread calls it.
    TILE_DEVICE static void init_barriers() {
        Stages::init(1 + (Config::GATHERS ? 128 : 0) + (Config::COPIES ? 1 : 0), Config::PING_PONG ? 4 : Config::HAS_HELPERS ? 16 : 8);
        TILE_UNROLL for (u32 consumer = 0; consumer < 2; ++consumer) {
            mbarrier_init(turn_barrier(consumer), 4);
            if (Config::SHARES_ROWS) mbarrier_init(exchange_barriers(consumer), 1);
            if (Config::SHARES_ROWS) mbarrier_init(exchange_barriers(consumer) + 8, 1);
        }
        fence_mbarrier_init();
    }
};

}  // namespace tile
