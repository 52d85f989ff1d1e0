// A block that shares its rows with the others of a Hopper cluster.
#pragma once
#include "mainloop/grid.h"
#include "ptx/cluster.cuh"

namespace tile {

// The exchange's two barriers come first in shared memory.
template <class Shape>
struct ClusterBlock : GridBlock<Shape> {
    static constexpr int BARRIER_BYTES = 16;

    TILE_DEVICE ClusterBlock(const Tiling<Shape::RANK>& tiling, i64 item_columns, i64 columns)
        : GridBlock<Shape>(tiling, item_columns, columns) {
        if (thread_index() == 0) {
            mbarrier_init(shared_address(shared_memory()), 1);
            mbarrier_init(shared_address(shared_memory()) + 8, 1);
            fence_mbarrier_init();
        }
        cluster_arrive();
    }

    // Waits until every block's barriers are ready. It is called once the loads are under way, which hide it.
    TILE_DEVICE void join() const { cluster_wait(); }

    TILE_DEVICE u32 exchange_barriers() const { return shared_address(shared_memory()); }
    TILE_DEVICE u8* exchange_area() const { return shared_memory() + BARRIER_BYTES; }
};

}  // namespace tile
