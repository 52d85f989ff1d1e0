// Moves the tiles of a Hopper epilogue by TMA. Each warp has rings of boxes to itself, so warps never wait for one
// another here.
#pragma once
#include "ptx/tma.cuh"
#include "staging/box.cuh"

namespace tile {

// The boxes through which a warp's outputs leave, in turn.
template <int SLOTS, u32 SLOT_BYTES>
struct OutputRing {
    u8* slots;
    u32 next = 0;

    template <class Block>
    TILE_DEVICE OutputRing(const Block& block) : slots(block.staging_area() + block.consumer_warp * SLOTS * SLOT_BYTES) {}

    template <class T, class Block, class Tensor, class Value, int REGISTERS>
    TILE_DEVICE void store(const Block& block, Tensor tensor, int i0, int j0, const Value (&fragment)[2][REGISTERS]) {
        u8* const box = slots + next * SLOT_BYTES;
        next = (next + 1) % SLOTS;
        tma_wait_read<SLOTS - 1>();
        sync_warp();
        StagedBox<T, 4 * REGISTERS>::write(box, block.lane, fragment);
        fence_async_proxy();
        sync_warp();
        if (elect_one()) {
            const auto corner = tensor.corner(block.own_column() + 4 * j0, block.own_row() + 32 * i0, block.work.item.batch);
            tma_store(tensor.map, corner, shared_address(box));
            tma_commit();
        }
    }

    // Shared memory must outlast the copies that read it.
    TILE_DEVICE void drain() const { tma_wait_read<0>(); }
};

// The boxes through which one input reaches a warp, up to `SLOTS` steps ahead of their use. A tile has `BANDS` steps
// down its rows and `STEPS` in all. The input's columns repeat every `CYCLE`, unless that is 0.
template <class T, class Tensor, int COLUMNS, int BANDS, int STEPS, int SLOTS, u32 CYCLE>
struct InputRing {
    using Box = StagedBox<T, COLUMNS>;
    Tensor tensor;
    u8* slots;
    u32 barriers, parities = 0;

    template <class Block>
    TILE_DEVICE InputRing(const Block& block, Tensor tensor, u32 offset, u32 barrier_offset)
        : tensor(tensor),
          slots(block.staging_area() + offset + block.consumer_warp * SLOTS * Box::BYTES),
          barriers(shared_address(block.staging_area()) + barrier_offset + block.consumer_warp * SLOTS * 8) {
        if (block.lane < SLOTS) mbarrier_init(barriers + 8 * block.lane, 1);
        fence_async_proxy();
        sync_warp();
    }

    // Fills the ring, and sends the rest of the tile to L2, so that refills are quick.
    template <class Block>
    TILE_DEVICE void start(const Block& block) const {
        sync_warp();
        if (!elect_one()) return;
        TILE_UNROLL for (int step = 0; step < STEPS; ++step) {
            if (step < SLOTS) request(block, step);
            else if (CYCLE == 0 || step / BANDS * COLUMNS < CYCLE) tma_prefetch(tensor.map, corner(block, step));
        }
    }

    template <class Block>
    TILE_DEVICE void load(const Block& block, int i0, int j0, T (&fragment)[2][COLUMNS / 4]) {
        const int step = j0 * 4 / COLUMNS * BANDS + i0 / 2, slot = step % SLOTS;
        mbarrier_wait(barriers + 8 * slot, parities >> slot & 1);
        parities ^= 1 << slot;
        Box::read(slots + slot * Box::BYTES, block.lane, fragment);
        if (step + SLOTS < STEPS) {
            sync_warp();
            if (elect_one()) request(block, step + SLOTS);
        }
    }

    template <class Block>
    TILE_DEVICE auto corner(const Block& block, int step) const {
        u32 column = block.own_column() + step / BANDS * COLUMNS;
        if constexpr (CYCLE != 0) column %= CYCLE;
        return tensor.corner(column, block.own_row() + step % BANDS * 64, block.work.item.batch);
    }

    template <class Block>
    TILE_DEVICE void request(const Block& block, int step) const {
        const u32 slot = step % SLOTS, barrier = barriers + 8 * slot;
        mbarrier_arrive_expecting(barrier, Box::BYTES);
        tma_load(tensor.map, corner(block, step), shared_address(slots + slot * Box::BYTES), barrier);
    }
};

}  // namespace tile
