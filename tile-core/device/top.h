// Finds the first `COUNT` elements of a row that is spread over threads, each of which has `N` keys. `position(j)` is that
// of a thread's key `j`, and one thread calls `put(rank, entry)` for each result.
#pragma once
#include "order.h"
#include "reduction.h"

namespace tile {

// No two entries of a row have one position. The default comes after them all.
template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
    u32 reversed = 0;
    Key key = 0;

    TILE_DEVICE u32 position() const { return ~reversed; }
    TILE_DEVICE bool precedes(const Entry& other) const {
        if constexpr (sizeof(Key) == 4) return (u64(key) << 32 | reversed) > (u64(other.key) << 32 | other.reversed);
        else return key > other.key || (key == other.key && reversed > other.reversed);
    }
    TILE_DEVICE void merge(const Entry& other) {
        if (other.precedes(*this)) *this = other;
    }
};

// For a few elements of a row that the lanes of `MASK` hold: takes the first that is left, again and again.
template <int COUNT, u32 MASK, class Key, int N>
TILE_DEVICE void top_by_rounds(const Key (&keys)[N], u32 lane, auto position, auto put) {
    constexpr int WORDS = (N + 31) / 32;
    u32 taken[WORDS] = {};
    _Pragma("unroll 1") for (int rank = 0; rank < COUNT; ++rank) {
        Key best = 0;
        int at = -1;
        TILE_UNROLL for (int j = N - 1; j >= 0; --j) {
            const bool leads = !(taken[j / 32] & 1u << j % 32) & (keys[j] >= best);
            best = leads ? keys[j] : best, at = leads ? j : at;
        }
        const Entry<Key> own{at < 0 ? 0 : ~u32(position(at)), best};
        Entry<Key> first = own;
        merge_lanes<MASK>(first, lane);
        const u32 bit = first.reversed == own.reversed ? 1u << (at & 31) : 0;
        TILE_UNROLL for (int word = 0; word < WORDS; ++word) taken[word] |= at >> 5 == word ? bit : 0;
        if ((lane & MASK) == 0) put(rank, first);
    }
}

// For any row that `THREADS` of a block hold. Each thread deals its keys into `PARTS`, and the first of a part leads it.
// No result comes after the leader of rank `COUNT`, and few other entries come before it. So those are listed in shared
// memory, where each finds its rank by counting.
template <int COUNT, int THREADS, int PARTS, int CAPACITY, class Key>
struct TopByCounting {
    static constexpr int LEADERS = THREADS * PARTS, WINNERS = LEADERS < COUNT ? LEADERS : COUNT;
    Entry<Key> list[CAPACITY], threshold;
    u32 counts[WINNERS];

    template <int N>
    TILE_DEVICE void find(const Key (&keys)[N], auto& block, u32 thread, auto position, auto put) {
        const auto entry = [&](int j) { return Entry<Key>{~u32(position(j)), keys[j]}; };
        Entry<Key> leaders[PARTS];
        TILE_UNROLL for (int j = 0; j < N; ++j) leaders[j % PARTS].merge(entry(j));
        TILE_UNROLL for (int part = 0; part < PARTS; ++part) list[part * THREADS + thread] = leaders[part];
        block.sync();
        u32 ranks[PARTS];
        TILE_UNROLL for (int part = 0; part < PARTS; ++part) {
            ranks[part] = rank_of(leaders[part], LEADERS);
            if (ranks[part] == WINNERS - 1) threshold = leaders[part];
        }
        block.sync();
        const Entry<Key> last = threshold;
        TILE_UNROLL for (int part = 0; part < PARTS; ++part) {
            u32 count = 0;
            TILE_UNROLL for (int j = part; j < N; j += PARTS) count += !last.precedes(entry(j));
            if (ranks[part] < WINNERS) counts[ranks[part]] = count;
        }
        block.sync();
        u32 total = 0, places[PARTS] = {};
        _Pragma("unroll 4") for (u32 rank = 0; rank < WINNERS; ++rank) {
            TILE_UNROLL for (int part = 0; part < PARTS; ++part) places[part] = rank == ranks[part] ? total : places[part];
            total += counts[rank];
        }
        TILE_UNROLL for (int j = 0; j < N; ++j) {
            if (!last.precedes(entry(j))) list[places[j % PARTS]++] = entry(j);
        }
        block.sync();
        _Pragma("unroll 1") for (u32 place = thread; place < total || place < COUNT; place += THREADS) {
            const Entry<Key> own = place < total ? list[place] : Entry<Key>{};
            const u32 rank = place < total ? rank_of(own, total) : place;
            if (rank < COUNT) put(rank, own);
        }
        block.sync();
    }

    TILE_DEVICE u32 rank_of(const Entry<Key>& entry, u32 listed) const {
        u32 rank = 0;
        _Pragma("unroll 8") for (u32 place = 0; place < listed; ++place) rank += list[place].precedes(entry);
        return rank;
    }
};

// The element at a place that is not a constant. Registers cannot be indexed.
template <class T, int N>
TILE_DEVICE T element_at(const T (&values)[N], int place) {
    T value = values[0];
    TILE_UNROLL for (int j = 1; j < N; ++j) value = place == j ? values[j] : value;
    return value;
}

}  // namespace tile
