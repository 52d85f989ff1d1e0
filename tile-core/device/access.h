// Small pieces that every epilogue uses to find and move its elements.
#pragma once
#include "element.h"

namespace tile {

// The positions from `first` up to `end`, or more than any tile has.
TILE_DEVICE int distance(i64 first, i64 end) { return int(smaller<i64>(end - first, 1 << 30)); }

// The same place in the neighbouring block of `WIDTH`.
template <i64 WIDTH, class Position>
TILE_DEVICE constexpr Position swapped(Position position) {
    return u64(position) / WIDTH % 2 ? position - WIDTH : position + WIDTH;
}

template <class T>
TILE_DEVICE T load_if(bool inside, const T* address) {
    T value{};
    if (inside) value = *address;
    return value;
}

// Overwrites `kept` if `wanted`, though a zero may lose its sign. An NVIDIA card adds twice as fast as it selects.
template <class T>
TILE_DEVICE void keep_if(bool wanted, T& kept, T value) { kept = wanted ? value : kept; }
#ifdef TILE_NVIDIA
TILE_DEVICE void keep_if(bool wanted, f32& kept, f32 value) {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p add.f32 %0, %1, 0f00000000; }" : "+f"(kept) : "f"(value), "r"(u32(wanted)));
}
#endif

// A word of 2:4 metadata. Groups beyond a tensor arrive as zeros, which name one position twice; this makes them 0 and 1.
TILE_DEVICE u32 valid_metadata(u32 word) { return word | (~word >> 1 & 0x44444444); }

// Makes the next synchronisation fail.
TILE_DEVICE void report(u32* fault) { *static_cast<volatile u32*>(fault) = 1; }

// Where a group that starts at `start` ends: at `wanted`, unless that falls or passes the last of `rows`.
TILE_DEVICE i64 clamped_end(i64 wanted, i64 start, i64 rows) { return wanted < start ? start : smaller(wanted, rows); }

// The K that a block sums.
struct DepthRange {
    i64 start, length;
};

// That from `first` to before `end`, kept within all `depth` of K.
TILE_DEVICE DepthRange clamped_range(i64 first, i64 end, i64 depth) {
    const i64 start = clamped_end(first, 0, depth);
    return {start, clamped_end(end, start, depth) - start};
}

// An index as a position, or -1. One past the end is reported, unless it belongs to padding.
TILE_DEVICE i64 checked_index(i64 index, i64 extent, bool inside, u32* fault) {
    if (index >= extent && inside) report(fault);
    return u64(index) < u64(extent) ? index : -1;
}

// A value as the 32-bit words that shuffles and shared memory move.
template <class T>
union Words {
    static constexpr int COUNT = (sizeof(T) + 3) / 4;
    u32 word[COUNT];
    T value;

    TILE_DEVICE Words() : word{} {}
    TILE_DEVICE Words(const T& from) : word{} { value = from; }
};

// The value that `lane` of this warp passed. Every lane must call it.
template <class T>
TILE_DEVICE T shuffle(const T& value, u32 lane) {
    Words<T> words(value);
    TILE_UNROLL for (int n = 0; n < Words<T>::COUNT; ++n) words.word[n] = shuffle_word(words.word[n], lane);
    return words.value;
}

}  // namespace tile
