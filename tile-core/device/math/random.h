// Philox4x32-10, as `src/scalar/philox.rs` has it.
#pragma once
#include "platform.h"

namespace tile::math {

// Four neighbours in a thread share their rounds, if the compiler can see that their positions differ only in two bits.
TILE_DEVICE i64 philox(i64 seed, i64 offset, i64 position) {
    u32 a = offset, b = offset >> 32, c = position >> 2, d = position >> 34;
    TILE_UNROLL for (u32 round = 0; round < 10; ++round) {
        const u64 first = u64(a) * 0xD2511F53u, second = u64(c) * 0xCD9E8D57u;
        a = u32(second >> 32) ^ b ^ (u32(seed) + round * 0x9E3779B9u), b = u32(second);
        c = u32(first >> 32) ^ d ^ (u32(seed >> 32) + round * 0xBB67AE85u), d = u32(first);
    }
    return position & 1 ? (position & 2 ? d : b) : (position & 2 ? c : a);
}

}  // namespace tile::math
