// What the producer and the consumers of the Hopper main loop agree on: where things are in shared memory, and which
// tiles a block takes.
#pragma once
#include "ptx/cluster.cuh"
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"
#include "tiling.h"

namespace tile {

// One operand's share of a stage: `PARTS` tensors side by side, each `EXTENT` positions of M or N by 128 bytes of K.
// TMA brings it in boxes of `BOX` positions. A sparse one has half the values, followed by 16 bytes of their positions.
template <int PARTS_, int EXTENT_, int BOX_, bool K_MAJOR_, bool SPARSE_>
struct OperandTile {
    static constexpr int PARTS = PARTS_, EXTENT = EXTENT_, BOX = BOX_;
    static constexpr bool K_MAJOR = K_MAJOR_, SPARSE = SPARSE_;
    static constexpr u32 LINE_BYTES = SPARSE ? 64 : 128, VALUE_BYTES = PARTS * EXTENT * LINE_BYTES;
    static constexpr u32 POSITION_BYTES = SPARSE ? PARTS * EXTENT * 16 : 0, BYTES = VALUE_BYTES + POSITION_BYTES;

    // The descriptor of the tile at `address`.
    TILE_DEVICE static u64 descriptor(u32 address) {
        if constexpr (K_MAJOR) return wgmma_descriptor<LINE_BYTES>(address, 16, 8 * LINE_BYTES);
        else return wgmma_descriptor<2 * BOX>(address, BOX * 128, 8 * 2 * BOX);
    }

    // What to add to it for the positions from `first` on, from the `quarter`th quarter of the stage's depth on.
    TILE_DEVICE static constexpr u32 advance(int first, int quarter) {
        return (first * LINE_BYTES + quarter * (K_MAJOR ? LINE_BYTES / 4 : 16 * 2 * BOX)) / 16;
    }
};

// The values of a 2:4 sparse tensor, and its rows as bytes, in which the positions start at `first_position`.
template <class Tensor>
struct MappedSparse : Tensor {
    Tensor positions;
    u32 first_position;
};

// A place in the ring of stages.
template <class Config>
struct Stage {
    u32 index = 0, parity = 0;

    TILE_DEVICE static u32 base() { return shared_address(shared_memory()); }
    TILE_DEVICE u32 filled() const { return base() + 8 * index; }
    TILE_DEVICE u32 emptied() const { return filled() + 8 * Config::STAGES; }
    TILE_DEVICE u32 left() const { return base() + Config::BARRIER_BYTES + index * BYTES; }
    TILE_DEVICE u32 right() const { return left() + Config::Left::BYTES; }

    // Two barriers for each consumer's cluster exchange, and one that gives it its turn.
    TILE_DEVICE static u32 exchanged(u32 consumer) { return base() + 16 * Config::STAGES + 24 * consumer; }
    TILE_DEVICE static u32 turn(u32 consumer) { return exchanged(consumer) + 16; }

    static constexpr u32 BYTES = Config::Left::BYTES + Config::Right::BYTES;
    static constexpr u32 END = Config::BARRIER_BYTES + Config::STAGES * BYTES;

    TILE_DEVICE void advance() {
        if (++index == Config::STAGES) index = 0, parity ^= 1;
    }

    TILE_DEVICE void skip(u32 stages) {
        index += stages;
        parity ^= index / Config::STAGES % 2;
        index %= Config::STAGES;
    }
};

// A block's place in its cluster. Blocks in one row share the left operand, and those in one column the right.
template <class Config>
struct ClusterPlace {
    static constexpr u32 DOWN = Config::CLUSTER_ROWS, ACROSS = Config::CLUSTER_COLUMNS, BLOCKS = DOWN * ACROSS;

    TILE_DEVICE static u32 row() { return DOWN > 1 ? cluster_rank() / ACROSS : 0; }
    TILE_DEVICE static u32 column() { return ACROSS > 1 ? cluster_rank() % ACROSS : 0; }
    TILE_DEVICE static u32 same_row() { return ((1 << ACROSS) - 1) << row() * ACROSS; }
    TILE_DEVICE static u32 same_column() { return ((1 << BLOCKS) - 1) / ((1 << ACROSS) - 1) << column(); }

    // Clusters deal the work items out in turn.
    TILE_DEVICE static u32 first_item() { return block_index() / BLOCKS; }
    TILE_DEVICE static u32 item_step() { return block_count() / BLOCKS; }
};

// The tiles of a work item that fall to this block: a run of `Config::run` along the rows.
template <class Config>
struct Work {
    Item<Config::BATCH_RANK> item;

    // Moves to an item, unless there are not that many.
    template <class Arguments>
    TILE_DEVICE bool find(const Arguments& args, u32 number) {
        if (number >= args.tiling.items) return false;
        item = args.tiling.item(number);
        return true;
    }

    // The parts of a split K are the innermost batch dimension.
    TILE_DEVICE u32 depth_part() const { return Config::SPLITS ? item.batch[Config::BATCH_RANK - Config::SPLITS] : 0; }
    TILE_DEVICE u32 row_part() const { return item.row * Config::CLUSTER_ROWS + ClusterPlace<Config>::row(); }
    TILE_DEVICE u32 column_part() const { return item.column * Config::CLUSTER_COLUMNS + ClusterPlace<Config>::column(); }
    TILE_DEVICE i32 row() const { return row_part() * Config::Left::EXTENT; }
    TILE_DEVICE i32 column(u32 run, u32 tile) const { return (column_part() * run + tile) * Config::Right::EXTENT; }
};

}  // namespace tile
