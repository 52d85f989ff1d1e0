// Finds the first `COUNT` elements of a row that is spread over threads, each of which has `N` keys. A thread's key `j`
// is at the position `start + offset(j)`, and one thread calls `put(rank, entry)` for each result.
#pragma once
#include "collective.h"
#include "order.h"
#include "reduction.h"

namespace tile {

// No two entries of a row have one position. The default comes after them all.
template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
    u32 position = ~0u;
    Key key = 0;

    TILE_DEVICE bool precedes(const Entry& other) const {
        if constexpr (sizeof(Key) == 4) return (u64(key) << 32 | other.position) > (u64(other.key) << 32 | position);
        else return key > other.key || (key == other.key && position < other.position);
    }
    TILE_DEVICE void merge(const Entry& other) {
        if (other.precedes(*this)) *this = other;
    }
};

// For a few elements of a row that the lanes of `MASK` hold: takes the first that is left, again and again.
template <int COUNT, u32 MASK, class Key, int N>
TILE_DEVICE void top_by_rounds(const Key (&keys)[N], u32 lane, u32 start, auto offset, auto put) {
    constexpr int WORDS = (N + 31) / 32;
    u32 taken[WORDS] = {};
    _Pragma("unroll 1") for (int rank = 0; rank < COUNT; ++rank) {
        Key best = 0;
        int at = -1;
        TILE_UNROLL for (int j = N - 1; j >= 0; --j) {
            const bool leads = !(taken[j / 32] & 1u << j % 32) & (keys[j] >= best);
            best = leads ? keys[j] : best, at = leads ? j : at;
        }
        const Entry<Key> own{at < 0 ? ~0u : start + offset(at), best};
        Entry<Key> first = own;
        merge_lanes<MASK>(first, lane);
        const u32 bit = first.position == own.position ? 1u << (at & 31) : 0;
        TILE_UNROLL for (int word = 0; word < WORDS; ++word) taken[word] |= at >> 5 == word ? bit : 0;
        if ((lane & MASK) == 0) put(rank, first);
    }
}

// For any row that `THREADS` of a block hold. Its keys are dealt into groups, and the first of each is one of the `LEADERS`.
// No result comes after the leader of rank `COUNT`, and few other entries come before it. So those are listed in shared
// memory, in any order, and each finds its rank by counting.
template <int COUNT, int THREADS, int LEADERS, int CAPACITY, class Key>
struct TopByCounting {
    static constexpr int PARTS = (LEADERS + THREADS - 1) / THREADS, WINNERS = LEADERS < COUNT ? LEADERS : COUNT;
    Entry<Key> list[CAPACITY], threshold;
    u32 listed;

    template <int N>
    TILE_DEVICE void find(const Key (&keys)[N], auto& block, u32 thread, u32 start, auto offset, auto put) {
        // Within a thread, positions are offsets, which mostly are constants.
        const auto entry = [&](int j) { return Entry<Key>{u32(offset(j)), keys[j]}; };
        const auto placed = [&](Entry<Key> own) { return Entry<Key>{start + own.position, own.key}; };
        Entry<Key> firsts[PARTS];
        TILE_UNROLL for (int j = 0; j < N; ++j) firsts[j % PARTS].merge(entry(j));
        TILE_UNROLL for (int part = 0; part < PARTS; ++part) list[part * THREADS + thread] = placed(firsts[part]);
        block.sync();
        if constexpr (LEADERS < THREADS) {
            for (u32 place = thread + LEADERS; thread < LEADERS && place < THREADS; place += LEADERS) list[thread].merge(list[place]);
            block.sync();
        }
        _Pragma("unroll 1") for (u32 place = thread; place < LEADERS; place += THREADS) {
            if (rank_of(list[place], LEADERS) == WINNERS - 1) threshold = list[place], listed = 0;
        }
        block.sync();
        const Entry<Key> end{threshold.position < start ? 0 : threshold.position - start + 1, threshold.key};
        u32 count = 0;
        TILE_UNROLL for (int j = 0; j < N; ++j) count += entry(j).precedes(end);
        if (count > 0) {
            Entry<Key>* next = list + take_tickets(&listed, count);
            TILE_UNROLL for (int j = 0; j < N; ++j) {
                if (entry(j).precedes(end)) *next++ = placed(entry(j));
            }
        }
        block.sync();
        const u32 total = listed;
        _Pragma("unroll 1") for (u32 place = thread; place < total || place < COUNT; place += THREADS) {
            const Entry<Key> own = place < total ? list[place] : Entry<Key>{};
            const u32 rank = place < total ? rank_of(own, total) : place;
            if (rank < COUNT) put(rank, own);
        }
        block.sync();
    }

    TILE_DEVICE u32 rank_of(const Entry<Key>& entry, u32 length) const {
        u32 rank = 0;
        _Pragma("unroll 8") for (u32 place = 0; place < length; ++place) rank += list[place].precedes(entry);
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
