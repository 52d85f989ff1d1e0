// Ampere's asynchronous copies from global to shared memory.
#pragma once
#include "ptx/barrier.cuh"

#ifndef TILE_EMULATED
namespace tile {

// Reads `source_bytes`, and fills the rest of `BYTES` with zeros.
template <int BYTES>
TILE_DEVICE void copy_async(u32 to, const void* from, u32 source_bytes) {
#define TILE_COPY(cache)                                                        \
    asm volatile("cp.async." cache ".shared.global.L2::128B [%0], [%1], %2, %3;" \
                 ::"r"(to), "l"(from), "n"(BYTES), "r"(source_bytes) : "memory")
    if constexpr (BYTES == 16) TILE_COPY("cg");
    else TILE_COPY("ca");
}

// Copies 16 bytes, or writes zeros, in a few instructions where a size that may change takes fifteen.
TILE_DEVICE void copy_async_if(bool reads, u32 to, const void* from) {
    asm volatile("{ .reg .pred zeros; setp.eq.u32 zeros, %2, 0; cp.async.cg.shared.global.L2::128B [%0], [%1], 16, zeros; }"
                 ::"r"(to), "l"(from), "r"(u32(reads)) : "memory");
}

// Arrives at an mbarrier, whose count includes it, once this thread's copies so far have landed.
TILE_DEVICE void arrive_after_copies(u32 barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

// Closes a group of this thread's copies.
TILE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `PENDING` of this thread's groups have yet to land.
template <int PENDING>
TILE_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

}  // namespace tile
#endif
