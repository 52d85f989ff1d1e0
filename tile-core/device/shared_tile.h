// How a matrix lies in shared memory.
#pragma once
#include "vector.h"

namespace tile {

// `EXTENT` positions of M or N by `DEPTH` elements of K. It keeps the lines that it has in global memory, cut into
// panels of `PANEL` bytes. Within a panel the 16-byte chunks are swizzled, so that reads across lines use every bank.
template <int SIZE_, int EXTENT_, int DEPTH_, int PANEL_, bool K_MAJOR_>
struct SharedTile {
    static constexpr int SIZE = SIZE_, EXTENT = EXTENT_, DEPTH = DEPTH_, PANEL = PANEL_;
    static constexpr bool K_MAJOR = K_MAJOR_;
    static constexpr int LINES = K_MAJOR ? EXTENT : DEPTH, BYTES = EXTENT * DEPTH * SIZE,
                         PANELS = BYTES / LINES / PANEL;
    static constexpr int CHUNK = PANEL < 16 ? PANEL : 16;

    TILE_DEVICE static constexpr u32 offset(u32 line, u32 byte) {
        const u32 within = line * PANEL + byte % PANEL;
        return byte / PANEL * LINES * PANEL + (within ^ within / 128 % (PANEL / CHUNK) * 16);
    }

    TILE_DEVICE static constexpr u32 at(u32 position, u32 depth_bytes) {
        return K_MAJOR ? offset(position, depth_bytes)
                       : offset(depth_bytes / SIZE, position * SIZE + depth_bytes % SIZE);
    }

    // The offset of the sum of two places that share no bit within a swizzle pattern. With `by` a constant, this
    // needs a few registers for a whole tile, where `offset` would need one for each access.
    TILE_DEVICE static constexpr u32 moved(u32 own, u32 by) { return (own ^ by % PANEL) + by / PANEL * PANEL; }

    // Reads a word of K an element at a time, for where K does not run along the lines.
    TILE_DEVICE static u32 gather(u32 own, u32 position, u32 depth_bytes) {
        constexpr int PIECE = SIZE < 4 ? SIZE : 4;
        u32 word = 0;
        TILE_UNROLL for (int byte = 0; byte < 4; byte += PIECE) {
            const u8* place = shared_memory() + moved(own, at(position, depth_bytes + byte));
            word |= u32(*reinterpret_cast<const typename Unsigned<PIECE>::Type*>(place)) << 8 * byte;
        }
        return word;
    }
};

}  // namespace tile
