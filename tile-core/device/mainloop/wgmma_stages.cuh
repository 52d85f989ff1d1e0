// What the producer and the consumers of the Hopper main loop agree on: where things are in shared memory.
#pragma once
#include "mainloop/wgmma_work.cuh"
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"

namespace tile {

// One operand's share of a stage: `PARTS` tensors side by side, each `EXTENT` positions of M or N by 128 bytes of K.
// TMA brings it in boxes of `BOX` positions. A sparse one has half the values, followed by 16 bytes of their positions.
template <int PARTS_, int EXTENT_, int BOX_, bool K_MAJOR_, bool SPARSE_, bool TRIMMED_>
struct OperandTile {
    static constexpr int PARTS = PARTS_, EXTENT = EXTENT_, BOX = BOX_;
    static constexpr bool K_MAJOR = K_MAJOR_, SPARSE = SPARSE_, TRIMMED = TRIMMED_;
    static constexpr u32 LINE_BYTES = SPARSE ? 64 : 128, VALUE_BYTES = PARTS * EXTENT * LINE_BYTES;
    static constexpr u32 POSITION_BYTES = SPARSE ? PARTS * EXTENT * 16 : 0, BYTES = VALUE_BYTES + POSITION_BYTES;

    // The bytes of values that arrive for a tile with `lines` before the operand's end.
    TILE_DEVICE static u32 arriving(i32 lines) { return TRIMMED ? PARTS * (lines < 0 ? 0 : smaller(lines, EXTENT)) * LINE_BYTES : VALUE_BYTES; }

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

// A tensor with a second map, whose box has just the lines that its last one needs. TMA takes several times as long to
// fill a line with zeros as to load one, and what lies in the lines beyond only reaches padding.
template <class Tensor>
struct MappedTrimmed : Tensor {
    Tensor last;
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

    TILE_DEVICE void wait_until_emptied() const { mbarrier_wait(emptied(), parity ^ 1); }

    TILE_DEVICE void advance() {
        if (++index == Config::STAGES) index = 0, parity ^= 1;
    }

    TILE_DEVICE void skip(u32 stages) {
        index += stages;
        parity ^= index / Config::STAGES % 2;
        index %= Config::STAGES;
    }
};

}  // namespace tile
