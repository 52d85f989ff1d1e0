// Moves four 8x8 matrices of 16-bit elements between shared memory and a warp. Lane `l` gives the address of row
// `l % 8` of matrix `l / 8`, and holds two elements of row `l / 4` of each.
#pragma once
#include "platform.h"

#ifndef TILE_EMULATED
namespace tile {

template <bool TRANSPOSED = false>
TILE_DEVICE void load_matrices(u32 (&words)[4], u32 address) {
#define TILE_LDMATRIX(modifier)                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address) : "memory")
    if constexpr (TRANSPOSED) TILE_LDMATRIX(".trans");
    else TILE_LDMATRIX("");
}

// Needs Hopper.
template <bool TRANSPOSED = false>
TILE_DEVICE void store_matrices(const u32 (&words)[4], u32 address) {
#define TILE_STMATRIX(modifier)                                                                  \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 [%4], {%0, %1, %2, %3};" \
                 ::"r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(address) : "memory")
    if constexpr (TRANSPOSED) TILE_STMATRIX(".trans");
    else TILE_STMATRIX("");
}

}  // namespace tile
#endif
