// The blocks of a Hopper cluster, and each other's shared memory.
#pragma once
#include "ptx/barrier.cuh"

#ifndef TILE_EMULATED
namespace tile {

TILE_DEVICE u32 cluster_rank() {
    u32 rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// The two halves of a barrier for every thread of the cluster. Only `fence_mbarrier_init` is ordered by it.
TILE_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
TILE_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// The same place in the shared memory of block `rank`.
TILE_DEVICE u32 remote_address(u32 address, u32 rank) {
    u32 remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
    return remote;
}

TILE_DEVICE void mbarrier_arrive_remote(u32 remote_barrier) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote_barrier) : "memory");
}

// Writes a word to another block, where it counts as four bytes landed on a barrier.
TILE_DEVICE void store_remote(u32 remote, u32 word, u32 remote_barrier) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                 ::"r"(remote), "r"(word), "r"(remote_barrier) : "memory");
}

}  // namespace tile
#endif
