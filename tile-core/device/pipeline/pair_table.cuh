// The values of both codes in a byte, for each byte, in shared memory. Each lane has a copy in a bank of its own.
#pragma once
#include "platform.h"

namespace tile {

// It lies at `OFFSET`. The entries are the 16-bit values of the 16 codes, four to an argument.
template <u32 OFFSET, u64... ENTRIES>
struct PairTable {
    // The compiler would take this apart, and add it anew to each address.
    const u32 bank = opaque(thread_index() % 32 * 4);

    TILE_DEVICE u32& pair(u32 byte) const { return *reinterpret_cast<u32*>(shared_memory() + OFFSET + (byte * 128 + bank)); }

    // Each of so many `WARPS` calls it.
    template <u32 WARPS>
    TILE_DEVICE void fill(u32 warp) const {
        constexpr u32 EACH = 256 / WARPS;
        TILE_UNROLL for (u32 n = 0; n < EACH; ++n) pair(EACH * warp + n) = entry(n % 16) | entry(EACH / 16 * warp + n / 16) << 16;
    }

private:
    TILE_DEVICE static u32 entry(u32 code) {
        u64 four = 0;
        u32 position = 0;
        ((four = code / 4 == position++ ? ENTRIES : four), ...);
        return u16(four >> code % 4 * 16);
    }
};

}  // namespace tile
