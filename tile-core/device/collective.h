// What the lanes of a warp, and the blocks of a launch, decide together.
#pragma once
#include "platform.h"

namespace tile {

// `ballot` has a bit for each of the first 32 lanes whose `vote` is true, and `any_lane` asks them all. Every lane must
// call these two. `take_tickets` adds to a counter in global or shared memory, and returns what it was.
#if defined(TILE_NVIDIA)
TILE_DEVICE u32 ballot(bool vote) { return __ballot_sync(~0u, vote); }
TILE_DEVICE bool any_lane(bool vote) { return __any_sync(~0u, vote); }
TILE_DEVICE u32 lowest_lane(u32 lanes) { return __ffs(lanes) - 1; }
TILE_DEVICE u32 take_tickets(u32* counter, u32 count) { return atomicAdd(counter, count); }
#elif defined(TILE_AMD)
TILE_DEVICE u32 ballot(bool vote) { return u32(__builtin_amdgcn_ballot_w64(vote)); }
TILE_DEVICE bool any_lane(bool vote) { return __builtin_amdgcn_ballot_w64(vote) != 0; }
TILE_DEVICE u32 lowest_lane(u32 lanes) { return __builtin_ctz(lanes); }
TILE_DEVICE u32 take_tickets(u32* counter, u32 count) { return __atomic_fetch_add(counter, count, __ATOMIC_RELAXED); }
#endif

}  // namespace tile
