// The tensor memory accelerator: asynchronous copies of boxes between global and shared memory.
#pragma once
#include "ptx/barrier.cuh"

namespace tile {

struct alignas(64) TensorMap {
    u64 opaque[16];
};

// A box's first element, innermost dimension first.
template <int RANK>
struct Corner {
    i32 at[RANK];
};

#ifndef TILE_EMULATED
// An instruction's coordinates follow its five other operands, which are padded to that number.
#define TILE_TMA(head, tail, ...)                                                                                \
    if constexpr (RANK == 2) asm volatile(head("2d") "{%5, %6}" tail ::__VA_ARGS__, TILE_AT(0), TILE_AT(1) : "memory"); \
    if constexpr (RANK == 3)                                                                                     \
        asm volatile(head("3d") "{%5, %6, %7}" tail ::__VA_ARGS__, TILE_AT(0), TILE_AT(1), TILE_AT(2) : "memory"); \
    if constexpr (RANK == 4)                                                                                     \
        asm volatile(head("4d") "{%5, %6, %7, %8}" tail ::__VA_ARGS__, TILE_AT(0), TILE_AT(1), TILE_AT(2),       \
                     TILE_AT(3) : "memory");                                                                     \
    if constexpr (RANK == 5)                                                                                     \
        asm volatile(head("5d") "{%5, %6, %7, %8, %9}" tail ::__VA_ARGS__, TILE_AT(0), TILE_AT(1), TILE_AT(2),   \
                     TILE_AT(3), TILE_AT(4) : "memory");
#define TILE_AT(n) "r"(corner.at[n])

// What `streams` is the first to leave L2. The rest gets the word that stands for no policy, not `evict_normal`: under
// any policy, neighbouring SMs' requests for one line seem not to be merged, and products slow by up to 20%.
template <bool AFRESH = false>
TILE_DEVICE u64 eviction_policy(bool streams) {
    constexpr u64 NONE = u64(1) << 60;
    u64 first;
    // Unless it is made afresh, the compiler holds it in two registers throughout the kernel.
    if constexpr (AFRESH) asm volatile("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    else asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    return streams ? first : NONE;
}

#define TILE_TO_SHARED(rank) "cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes"
#define TILE_LOAD(rank) TILE_TO_SHARED(rank) ".L2::cache_hint [%1], [%0, "
template <int RANK>
TILE_DEVICE void tma_load(const TensorMap* map, Corner<RANK> corner, u32 destination, u32 barrier, bool streams) {
    TILE_TMA(TILE_LOAD, "], [%2], %3;", "l"(map), "r"(destination), "r"(barrier), "l"(eviction_policy(streams)), "n"(0))
}

// The box lands at the same place, and counts on the same barrier, in each block whose bit is set in `blocks`.
#define TILE_MULTICAST(rank) TILE_TO_SHARED(rank) ".multicast::cluster.L2::cache_hint [%1], [%0, "
template <int RANK>
TILE_DEVICE void tma_multicast(const TensorMap* map, Corner<RANK> corner, u32 destination, u32 barrier, u16 blocks, bool streams) {
    TILE_TMA(TILE_MULTICAST, "], [%2], %3, %4;", "l"(map), "r"(destination), "r"(barrier), "h"(blocks), "l"(eviction_policy(streams)))
}

#define TILE_STORE(rank) "cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group.L2::cache_hint [%0, "
template <bool SAVES_REGISTERS, int RANK>
TILE_DEVICE void tma_store(const TensorMap* map, Corner<RANK> corner, u32 source, bool streams) {
    TILE_TMA(TILE_STORE, "], [%1], %2;", "l"(map), "r"(source), "l"(eviction_policy<SAVES_REGISTERS>(streams)), "n"(0), "n"(0))
}

// Brings a box into L2. It changes no value, so it may run ahead of earlier kernels' writes.
#define TILE_PREFETCH(rank) "cp.async.bulk.prefetch.tensor." rank ".L2.global [%0, "
template <int RANK>
TILE_DEVICE void tma_prefetch(const TensorMap* map, Corner<RANK> corner) {
    TILE_TMA(TILE_PREFETCH, "];", "l"(map), "n"(0), "n"(0), "n"(0), "n"(0))
}

// The same for a run of whole, aligned vectors.
TILE_DEVICE void prefetch_bytes(const void* from, u32 bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

// And for the sector that holds any one byte.
TILE_DEVICE void prefetch_sector(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// It may also be brought on to L1, once earlier kernels have ended.
TILE_DEVICE void prefetch_sector_to_l1(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

TILE_DEVICE void tma_prefetch_map(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory"); }

// Closes a group of this thread's stores.
TILE_DEVICE void tma_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until at most `PENDING` of this thread's groups have yet to read their shared memory.
template <int PENDING>
TILE_DEVICE void tma_wait_read() { asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory"); }
#endif

// A batch of matrices. Its map has only the batch dimensions in `BATCH_MASK`; it is broadcast over the others.
template <u32 BATCH_MASK>
struct MappedTensor {
    static constexpr int RANK = 2 + (BATCH_MASK & 1) + (BATCH_MASK >> 1 & 1) + (BATCH_MASK >> 2 & 1);
    const TensorMap* map;

    TILE_DEVICE const TensorMap* map_for(const u32*) const { return map; }

    TILE_DEVICE Corner<RANK> corner(i32 inner, i32 outer, const u32* batch) const {
        Corner<RANK> corner{{inner, outer}};
        int next = 2;
        TILE_UNROLL for (int d = 2; d >= 0; --d) {
            if (BATCH_MASK >> d & 1) corner.at[next++] = batch[d];
        }
        return corner;
    }
};

// A matrix whose boxes take the rows of one class, which is the batch coordinate. The classes from `long_classes` on
// have a row fewer. If `JOINED`, a line of a map is one row of each class, `stride` elements apart.
template <bool JOINED>
struct MappedClasses {
    const TensorMap *map, *shorter;
    u32 long_classes, stride = 0;

    TILE_DEVICE const TensorMap* map_for(const u32* batch) const { return batch[0] < long_classes ? map : shorter; }

    TILE_DEVICE auto corner(i32 inner, i32 outer, const u32* batch) const {
        if constexpr (JOINED) return Corner<2>{{i32(batch[0] * stride) + inner, outer}};
        else return Corner<3>{{inner, outer, i32(batch[0])}};
    }
};

}  // namespace tile
