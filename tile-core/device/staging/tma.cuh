// Moves the tiles of a Hopper epilogue by TMA. Each warp has rings of boxes to itself, so warps never wait for one
// another here.
#pragma once
#include "ptx/tma.cuh"
#include "staging/box.cuh"

namespace tile {

// Puts a warp's reads and writes of its boxes before what TMA does next. It takes as long as a hundred instructions, so
// a step's inputs share it with its outputs.
template <class Block>
TILE_DEVICE void fence_boxes(Block& block) {
    fence_async_proxy();
    sync_warp();
    block.has_unfenced_reads = false;
}

// The boxes through which a warp's outputs leave, in turn.
template <int SLOTS, u32 SLOT_BYTES>
struct OutputRing {
    u8* slots;
    const bool streams;  // whether the outputs are too large to stay in L2 for whoever reads them next
    u32 next = 0;

    template <class Block>
    TILE_DEVICE OutputRing(const Block& block, bool streams)
        : slots(block.staging_area() + block.consumer_warp * SLOTS * SLOT_BYTES), streams(streams) {}

    template <class Box, class Fragment>
    TILE_DEVICE Box fill(u32 lane, const Fragment& fragment) {
        const Box box{slots + next * SLOT_BYTES, lane};
        // A chain of remainders takes NVRTC a time that doubles with each link.
        next = SLOTS & (SLOTS - 1) ? (next + 1 == SLOTS ? 0 : next + 1) : (next + 1) & (SLOTS - 1);
        tma_wait_read<SLOTS - 1>();
        sync_warp();
        box.write(fragment);
        return box;
    }

    // Sends the box that was just filled to `row`, `column` of a tensor.
    template <class Block, class Box, class Tensor>
    TILE_DEVICE void send(Block& block, const Box& box, Tensor tensor, i32 row, i32 column) const {
        const u32* batch = block.work.item.batch;
        fence_boxes(block);
        if (elect_one()) {
            tma_store<Block::SAVES_REGISTERS>(tensor.map_for(batch), tensor.corner(column, row, batch), shared_address(box.bytes), streams);
            tma_commit();
        }
    }

    // Does the same with ordinary stores, where TMA cannot. The tensor ends at `rows`, `columns`.
    template <int VECTOR, class Box, class T>
    TILE_DEVICE void copy(const Box& box, T* tensor, i64 stride, i32 row, i32 column, i32 rows, i32 columns) const {
        copy_with([&] { box.template copy_to<VECTOR>(tensor + row * stride + column, stride, rows - row, columns - column); });
    }

    // The same for an aligned box that the start or the end of the rows cuts.
    template <int VECTOR, class Box, class T>
    TILE_DEVICE void copy_end(const Box& box, T* tensor, i64 stride, i32 row, i32 column, i32 rows, i32 columns) const {
        copy_with([&] { box.template copy_between<VECTOR>(tensor + row * stride + column, stride, rows - row, -column, columns - column); });
    }

    template <class Stores>
    TILE_DEVICE static void copy_with(Stores stores) {
        sync_warp();
        stores();
        // An empty group keeps one group for each slot.
        if (elect_one()) tma_commit();
    }

    // Shared memory must outlast the copies that read it.
    TILE_DEVICE void drain() const { tma_wait_read<0>(); }
};

// The boxes through which one input reaches a warp, up to `SLOTS` ahead of their use. A tile has `DOWN` steps along its
// rows and `ACROSS` along its columns, which are visited a step of each of `RUNS` equal runs at a time. The input's
// columns repeat every `CYCLE`, unless that is 0; if that is one run, a box serves them all.
template <class Box, class Tensor, int DOWN, int ACROSS, int RUNS, int SLOTS, u32 CYCLE>
struct InputRing {
    static constexpr int USES = CYCLE * RUNS == ACROSS * Box::COLUMNS ? RUNS : 1, STEPS = DOWN * ACROSS / USES;
    Tensor tensor;
    u8* slots;
    u32 barriers, parities = 0;

    template <class Block>
    TILE_DEVICE InputRing(const Block& block, Tensor tensor, u32 offset, u32 barrier_offset)
        : tensor(tensor),
          slots(block.staging_area() + offset + block.consumer_warp * SLOTS * Box::BYTES),
          barriers(shared_address(block.staging_area()) + barrier_offset + block.consumer_warp * SLOTS * 8) {
        if (elect_one()) {
            TILE_UNROLL for (int slot = 0; slot < SLOTS; ++slot) mbarrier_init(barriers + 8 * slot, 1);
            fence_async_proxy();
        }
        sync_warp();
    }

    // Asks for one step in each stage of the product: into the ring while it has room, and then into L2, so that refills
    // are quick. Asking for all at once would hold up the operands behind them.
    template <class Block>
    TILE_DEVICE void fetch(const Block& block, u32 step) const {
        if (step >= STEPS || !elect_one()) return;
        if (step < SLOTS) request(block, step);
        else if (CYCLE == 0) tma_prefetch(tensor.map_for(block.work.item.batch), corner(block, step));
    }

    // Fills what a product of few stages has left empty.
    template <class Block>
    TILE_DEVICE void fill(const Block& block) const {
        _Pragma("unroll 1") for (u32 step = block.stages().count; step < SLOTS; ++step) fetch(block, step);
    }

    template <class Block, class Fragment>
    TILE_DEVICE void load(Block& block, int down, int across, Fragment& fragment) {
        const int turn = turn_of(across), slot = (turn / USES * DOWN + down) % SLOTS;
        if (turn % USES == 0) {
            mbarrier_wait(barriers + 8 * slot, parities >> slot & 1);
            parities ^= 1 << slot;
        }
        Box{slots + slot * Box::BYTES, block.lane}.read(fragment);
        block.has_unfenced_reads = true;
    }

    // Asks for a later step in place of one that has been loaded. TMA would overtake reads that are still under way,
    // as would the next tile's requests.
    template <class Block>
    TILE_DEVICE void refill(Block& block, int down, int across) const {
        const int turn = turn_of(across), step = turn / USES * DOWN + down;
        const bool has_later = step + SLOTS < STEPS;
        if (turn % USES < USES - 1 || (!has_later && step < STEPS - 1)) return;
        if (block.has_unfenced_reads) fence_boxes(block);
        if (has_later && elect_one()) request(block, step + SLOTS);
    }

    TILE_DEVICE static int turn_of(int across) { return across % (ACROSS / RUNS) * RUNS + across / (ACROSS / RUNS); }

    // A warp's boxes touch along B, and are a band apart along A.
    template <class Block>
    TILE_DEVICE auto corner(const Block& block, int step) const {
        const int turn = step / DOWN * USES, across = turn % RUNS * (ACROSS / RUNS) + turn / RUNS;
        u32 column = block.warp_column() + across * (Block::SWAPPED ? 64 : Box::COLUMNS);
        if constexpr (CYCLE != 0) column %= CYCLE;
        return tensor.corner(column, block.warp_row() + step % DOWN * (Block::SWAPPED ? Box::ROWS : 64), block.work.item.batch);
    }

    template <class Block>
    TILE_DEVICE void request(const Block& block, int step) const {
        const u32 slot = step % SLOTS, barrier = barriers + 8 * slot;
        mbarrier_arrive_expecting(barrier, Box::BYTES);
        tma_load(tensor.map_for(block.work.item.batch), corner(block, step), shared_address(slots + slot * Box::BYTES), barrier, false);
    }
};

}  // namespace tile
