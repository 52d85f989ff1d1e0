// What surrounds Hopper's warpgroup matrix instruction. The instruction itself names each of its registers, so it is
// generated for its shape.
#pragma once
#include "platform.h"

namespace tile {

// Describes an operand in shared memory, swizzled over `SWIZZLE` bytes. `leading` is the distance between swizzle
// spans along M or N, and `stride` that between groups of eight spans.
template <u32 SWIZZLE>
TILE_DEVICE u64 wgmma_descriptor(u32 address, u32 leading, u32 stride) {
    constexpr u32 MODE = SWIZZLE == 128 ? 1 : SWIZZLE == 64 ? 2 : 3;
    // In a cluster, the high bits of an address name its block.
    return u64(MODE << 30 | stride / 16) << 32 | leading / 16 << 16 | address % (1 << 18) / 16;
}

#ifndef TILE_EMULATED
TILE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TILE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
TILE_DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory"); }

// Changes the registers of each thread in the warpgroup.
template <int REGISTERS>
TILE_DEVICE void give_up_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS)); }
template <int REGISTERS>
TILE_DEVICE void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS)); }
#endif

}  // namespace tile
