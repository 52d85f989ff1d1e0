// What the producer and the consumers of a chain agree on: where things are in shared memory.
#pragma once
#include "pipeline/operand.cuh"
#include "pipeline/pipeline.cuh"
#include "scheduler/key_blocks.h"

namespace tile {

// The barriers and the stages' notes come first, then a ring for each operand, the feeder's matrices, and what the
// epilogue stages. A stage has each part in turn, as several *panels* that have 64 of its product's K each.
template <class Config>
struct ChainLayout {
    using QueryTile = OperandTile<1, Config::SLABS * SLAB_ROWS, SLAB_ROWS, true, false, false>;
    using KeyTile = typename Config::Keys::Tile;
    using ValueTile = typename Config::Values::Tile;
    static constexpr int SCORE_PANELS = (Config::SCORE_STEPS + 3) / 4, SUM_PANELS = Config::KEYS / 64;
    static constexpr u32 QUERY_PART = SCORE_PANELS * QueryTile::BYTES, QUERY_BYTES = Config::SCORE_PARTS * QUERY_PART;
    static constexpr u32 KEY_PART = SCORE_PANELS * KeyTile::BYTES, KEY_BYTES = Config::SCORE_PARTS * KEY_PART;
    static constexpr u32 VALUE_PART = SUM_PANELS * ValueTile::BYTES, VALUE_BYTES = Config::SUM_PARTS * VALUE_PART;

    using QueryStages = Pipeline<Config::QUERY_STAGES, 0, 1>;
    using KeyStages = Pipeline<Config::STAGES, QueryStages::END, 1>;
    // Values that are among the keys have the keys' barriers, and it is they that release the stage.
    using ValueStages = Pipeline<Config::STAGES, Config::VALUES_ARE_KEYS ? QueryStages::END : KeyStages::END, 1>;
    // The blocks that the scheduler has picked for the loaders. They last while it surveys a long row of hidden ones.
    using Queue = Pipeline<8, ValueStages::END, 1>;
    static constexpr u32 KEY_OFFSET = Config::BARRIER_BYTES + Config::QUERY_STAGES * QUERY_BYTES;
    static constexpr u32 VALUE_OFFSET = KEY_OFFSET + Config::STAGES * KEY_BYTES;
    static constexpr u32 MATRIX_OFFSET = VALUE_OFFSET + Config::STAGES * VALUE_BYTES;
    static constexpr u32 STAGING_OFFSET = MATRIX_OFFSET + Config::SLABS * Config::MATRIX_BYTES;
    using QueryRing = OperandRing<QueryTile, Config::BARRIER_BYTES, QUERY_BYTES>;
    using KeyRing = OperandRing<KeyTile, KEY_OFFSET, KEY_BYTES>;
    using ValueRing = OperandRing<ValueTile, VALUE_OFFSET, VALUE_BYTES>;

    TILE_DEVICE static u32 values(u32 stage, int part) {
        if constexpr (Config::VALUES_ARE_KEYS) return KeyRing::address(stage) + Config::Values::key_part(part) * KEY_PART;
        else return ValueRing::address(stage) + part * VALUE_PART;
    }

    // Each warp has a barrier for the matrices that its feeder reads.
    TILE_DEVICE static u32 matrix_barrier(u32 warp) { return shared_address(shared_memory()) + Queue::END + 8 * warp; }

    // A stage of queries comes with the number of its work item, one of keys with its `KeyBlock`, and the queue has both.
    TILE_DEVICE static volatile u32& item_note(u32 stage) { return reinterpret_cast<u32*>(shared_memory() + Queue::END + 8 * Config::SLABS)[stage]; }
    TILE_DEVICE static volatile u32& block_note(u32 stage) { return item_note(Config::QUERY_STAGES + stage); }
    TILE_DEVICE static volatile u32& queued_item(u32 stage) { return block_note(Config::STAGES + stage); }
    TILE_DEVICE static volatile u32& queued_block(u32 stage) { return queued_item(Queue::STAGES + stage); }

    // One thread calls it.
    TILE_DEVICE static void init_barriers() {
        QueryStages::init(1, Config::SLABS);
        KeyStages::init(Config::Keys::HAS_LINES ? 1 + 32 : 1, Config::SLABS);
        if constexpr (!Config::VALUES_ARE_KEYS) ValueStages::init(Config::Values::HAS_LINES ? 1 + 32 : 1, Config::SLABS);
        Queue::init(1, 3);
        TILE_UNROLL for (u32 warp = 0; Config::MATRIX_BYTES > 0 && warp < Config::SLABS; ++warp) mbarrier_init(matrix_barrier(warp), 1);
        fence_mbarrier_init();
    }
};

}  // namespace tile
