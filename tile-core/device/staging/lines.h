// Moves a tile between global and shared memory in whole lines of aligned 16-byte vectors, whatever the tensor's
// alignment. Whoever reads shared memory makes up for the misalignment.
#pragma once
#include "vector.h"

namespace tile {

struct LineTile {
    int lines, length, threads;
    int skew;      // if not 0, every so many lines start a vector further on, and so in other banks
    bool aligned;  // every line starts at a multiple of 16 bytes
};

// The `WIDTH` elements from `index` on in `area`, cut from the two aligned vectors that hold them.
template <int WIDTH, class T>
TILE_DEVICE Vector<T, WIDTH> load_shifted(const T* area, u32 index) {
    constexpr int WORDS = (WIDTH * sizeof(T) + 3) / 4;
    const u32 byte = index * sizeof(T);
    const auto* first = reinterpret_cast<const Vector<u32, WORDS>*>(area) + byte / (4 * WORDS);
    const Vector<u32, WORDS> both[2] = {first[0], first[1]};
    u32 words[2 * WORDS];
    TILE_UNROLL for (int n = 0; n < 2 * WORDS; ++n) words[n] = both[n / WORDS].words[n % WORDS];
    TILE_UNROLL for (int step = WORDS / 2; step > 0; step /= 2) {
        TILE_UNROLL for (int n = 0; n < WORDS + step; ++n) words[n] = byte & 4 * step ? words[n + step] : words[n];
    }
    Vector<u32, WORDS> cut;
    TILE_UNROLL for (int n = 0; n < WORDS; ++n) cut.words[n] = (u64(words[n + 1]) << 32 | words[n]) >> byte % 4 * 8;
    if constexpr (WIDTH * sizeof(T) < 4) return {typename Vector<T, WIDTH>::Word(cut.words[0])};
    else return bit_cast<Vector<T, WIDTH>>(cut);
}

TILE_DEVICE void store_whole(void* global, const Vector<u32, 4>& vector) {
#if defined(TILE_NVIDIA)
    // NVRTC splits a plain assignment into words when they come from shared memory.
    const auto& [a, b, c, d] = vector.words;
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(global), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
#else
    vector.store<false>(global, 1);
#endif
}

template <class T, LineTile TILE>
struct StagedLines {
    static constexpr int WIDTH = 16 / sizeof(T), VECTORS = (TILE.length + WIDTH - 1) / WIDTH;
    using Body = Vector<T, WIDTH>;

    T* const global;
    T* const shared;
    const i64 stride;
    const int pitch, lines, length;

    // The tile starts at `first`, and the tensor goes on for `lines` and `length` from there.
    TILE_DEVICE StagedLines(T* first, i64 stride, int lines, int length, u8* area, int pitch)
        : global(first), shared(reinterpret_cast<T*>(area)), stride(stride), pitch(pitch),
          lines(smaller(lines, TILE.lines)), length(smaller(length, TILE.length)) {}

    // The index in `shared` of a line's `n`th element.
    TILE_DEVICE int index(u32 line, int n) const {
        if constexpr (TILE.skew > 0) n += line / TILE.skew * WIDTH;
        return line * pitch + n;
    }

protected:
    struct Slot {
        int line, place;
    };

    // The turns that the threads take if each line has work for `places` of them.
    TILE_DEVICE static constexpr int passes(int places) { return (TILE.lines * places + TILE.threads - 1) / TILE.threads; }

    template <u32 PLACES>
    TILE_DEVICE static Slot slot(u32 pass) {
        const u32 thread = thread_index() % TILE.threads;
        // This form shows the compiler that only the line changes from pass to pass.
        if (TILE.threads % PLACES == 0) return {int(pass * (TILE.threads / PLACES) + thread / PLACES), int(thread % PLACES)};
        return {int((pass * TILE.threads + thread) / PLACES), int((pass * TILE.threads + thread) % PLACES)};
    }

    // The elements from the aligned address before a line to its start.
    TILE_DEVICE int misalignment(u32 line) const {
        return TILE.aligned ? 0 : (u32(u64(global)) / sizeof(T) + line * u32(stride)) % WIDTH;
    }
};

// Fetches every aligned vector that overlaps a line, but nothing before `begin`, the tensor's first element, nor from
// `end` on. The pitch must differ from the stride by whole vectors, and leave room for them.
//
// `fetch` and `share` are apart so that the loads of all tensors are in flight together.
template <class T, LineTile TILE>
struct StagedInput : StagedLines<T, TILE> {
    using Lines = StagedLines<T, TILE>;
    using Lines::Lines, Lines::VECTORS, Lines::WIDTH;
    static constexpr int PASSES = Lines::passes(VECTORS), LAST_PASSES = TILE.aligned ? 0 : Lines::passes(1);

    typename Lines::Body held[PASSES + LAST_PASSES];

    TILE_DEVICE void fetch(const T* begin, const T* end) {
        fetch_with(begin, end, [&](int pass, const T* from, T*) { held[pass].template load<false>(from, 1); });
    }

    TILE_DEVICE void share(const T* begin, const T* end) {
        each_vector([&](int pass, const T* from, T* to) {
            if (is_within(from, begin, end)) held[pass].template store<false>(to, 1);
        });
    }

    // `SHIFTED` says that the tensor's alignment does not allow vectors of `COUNT`.
    template <int COUNT, bool SHIFTED>
    TILE_DEVICE Vector<T, COUNT> read(int first, int offset) const {
        if constexpr (SHIFTED) return load_shifted<COUNT>(this->shared, this->misalignment(0) + first + offset);
        else return *reinterpret_cast<const Vector<T, COUNT>*>(this->shared + this->misalignment(0) + first + offset);
    }

protected:
    template <class Load>
    TILE_DEVICE void fetch_with(const T* begin, const T* end, Load load) const {
        each_vector([&](int pass, const T* from, T* to) {
            if (is_within(from, begin, end)) return load(pass, from, to);
            _Pragma("unroll 1") for (int n = 0; n < WIDTH; ++n) {
                if (from + n >= begin && from + n < end) to[n] = from[n];
            }
        });
    }

private:
    TILE_DEVICE static bool is_within(const T* vector, const T* begin, const T* end) {
        return (TILE.aligned || vector >= begin) && vector + WIDTH <= end;
    }

    template <class Move>
    TILE_DEVICE void each_vector(Move move) const {
        TILE_UNROLL for (int pass = 0; pass < PASSES + LAST_PASSES; ++pass) {
            const auto [line, vector] = pass < PASSES ? Lines::template slot<VECTORS>(pass) : Lines::template slot<1>(pass - PASSES);
            const int n = (pass < PASSES ? vector : VECTORS) * WIDTH - this->misalignment(line);
            if (line >= this->lines || n >= this->length) continue;
            move(pass, this->global + line * this->stride + n, this->shared + this->misalignment(0) + this->index(line, n));
        }
    }
};

// Its lines are aligned in shared memory, wherever they are in the tensor. Only their ends are stored singly.
template <class T, LineTile TILE>
struct StagedOutput : StagedLines<T, TILE> {
    using Lines = StagedLines<T, TILE>;
    using Lines::Lines, Lines::VECTORS, Lines::WIDTH;

    TILE_DEVICE void store() const {
        TILE_UNROLL for (int pass = 0; pass < Lines::passes(VECTORS); ++pass) {
            const auto [line, vector] = Lines::template slot<VECTORS>(pass);
            const int n = head(line) + vector * WIDTH;
            if (line >= this->lines || n + WIDTH > this->length) continue;
            typename Lines::Body body;
            if constexpr (TILE.aligned) body.template load<false>(this->shared + this->index(line, n), 1);
            else body = load_shifted<WIDTH>(this->shared, this->index(line, n));
            store_whole(this->global + line * this->stride + n, bit_cast<Vector<u32, 4>>(body));
        }
        // A line's two ends come to one vector's worth, or to less than two if its length is ragged.
        if constexpr (!TILE.aligned) store_ends(0);
        if (this->length % WIDTH) store_ends(TILE.aligned ? 0 : WIDTH);
    }

private:
    TILE_DEVICE int head(u32 line) const { return u32(WIDTH - this->misalignment(line)) % WIDTH; }

    TILE_DEVICE void store_ends(int first) const {
        _Pragma("unroll 2") for (int pass = 0; pass < Lines::passes(WIDTH); ++pass) {
            const auto [line, place] = Lines::template slot<WIDTH>(pass);
            const int before = head(line), body = u32(this->length - smaller(before, this->length)) / WIDTH * WIDTH;
            const int n = first + place + (first + place < before ? 0 : body);
            if (line < this->lines && n < this->length) this->global[line * this->stride + n] = this->shared[this->index(line, n)];
        }
    }
};

}  // namespace tile
