// A twin of each wrapper in `ptx/` and `amdgcn/`.

#define TILE_EMULATE_PRODUCT(name, d, a, b, metadata, selector) \
    emulator::multiply(name, {&d, &a, &b, sizeof(d), sizeof(a), sizeof(b), metadata, selector})
#define TILE_MMA(name, d, a, b) TILE_EMULATE_PRODUCT(name, d, a, b, 0, 0)
#define TILE_SPARSE_MMA(qualifiers, d, a, b, metadata) TILE_EMULATE_PRODUCT("mma.sp" qualifiers, d, a, b, metadata, 0)
#define TILE_MFMA(name, d, a, b) TILE_EMULATE_PRODUCT(#name, d, a, b, 0, 0)
#define TILE_SMFMAC(name, d, a, b, index) TILE_EMULATE_PRODUCT(#name, d, a, b, index, 0)

namespace tile {

using emulator::mbarrier_init, emulator::mbarrier_arrive_expecting, emulator::mbarrier_wait,
    emulator::fence_async_proxy;
using emulator::shared_address, emulator::elect_one, emulator::sync_threads, emulator::arrive_threads;
inline void fence_mbarrier_init() {}
inline void mbarrier_arrive(u32 barrier) { mbarrier_arrive_expecting(barrier, 0); }

using emulator::cluster_arrive, emulator::cluster_wait, emulator::remote_address, emulator::store_remote;
inline u32 cluster_rank() { return emulator::place().rank; }
inline void mbarrier_arrive_remote(u32 barrier) { mbarrier_arrive(barrier); }

inline u32 ballot(bool vote) {
    u32 lanes = u32(vote) << thread_index() % 32;
    for (u32 bit = 1; bit < 32; bit *= 2) lanes |= shuffle_word(lanes, thread_index() % 32 ^ bit);
    return lanes;
}
// A shuffle wraps at the warp's width, so this serves 32 lanes and 64.
inline bool any_lane(bool vote) {
    for (u32 bit = 1; bit < 64; bit *= 2) vote |= shuffle_word(vote, thread_index() ^ bit);
    return vote;
}
inline u32 lowest_lane(u32 lanes) { return __builtin_ctz(lanes); }
// One thread runs at a time.
inline u32 take_tickets(u32* counter, u32 count) { return __atomic_fetch_add(counter, count, __ATOMIC_RELAXED); }

// Launches never overlap here.
inline void allow_next_launch() {}
inline void wait_for_earlier_launches() {}

template <bool TRANSPOSED = false>
void load_matrices(u32 (&words)[4], u32 address) { emulator::ldmatrix(words, 4, TRANSPOSED, address); }
template <bool TRANSPOSED = false>
void store_matrices(const u32 (&words)[4], u32 address) { emulator::stmatrix(words, 4, TRANSPOSED, address); }

template <int BYTES>
void copy_async(u32 to, const void* from, u32 source_bytes) { emulator::copy_async(to, from, BYTES, source_bytes); }
inline void copy_async_if(bool reads, u32 to, const void* from) { copy_async<16>(to, from, reads ? 16 : 0); }
using emulator::commit_copies;
template <int PENDING>
void wait_for_copies() { emulator::wait_for_copies(PENDING); }

// To nearest, ties away from zero; the last 13 bits are left to the matrix instruction to drop.
inline u32 round_to_tf32(u32 bits) {
    return (bits & 0x7F800000) == 0x7F800000 ? bits | (bits << 9 ? 0x400000 : 0) : bits + 0x1000;
}

template <int RANK>
struct Corner;

template <int RANK>
void tma_multicast(const void* map, Corner<RANK> corner, u32 destination, u32 barrier, unsigned short blocks, bool) {
    emulator::load_box(map, corner.at, RANK, destination, barrier, blocks);
}
template <int RANK>
void tma_load(const void* map, Corner<RANK> corner, u32 destination, u32 barrier, bool streams) {
    tma_multicast(map, corner, destination, barrier, 1 << cluster_rank(), streams);
}
template <bool, int RANK>
void tma_store(const void* map, Corner<RANK> corner, u32 source, bool) { emulator::store_box(map, corner.at, RANK, source); }
template <int RANK>
void tma_prefetch(const void* map, Corner<RANK> corner) { tma_multicast(map, corner, 0, 0, 0, false); }
inline void prefetch_sector(const void* address) { static_cast<void>(*static_cast<const volatile u8*>(address)); }
inline void prefetch_sector_to_l1(const void* address) { prefetch_sector(address); }
// Reads both ends, so that a run which leaves its tensor or is misaligned is caught.
inline void prefetch_bytes(const void* from, u32 bytes) {
    struct alignas(16) Piece {
        volatile u8 bytes[16];
    };
    const Piece &first = *static_cast<const Piece*>(from), &last = *reinterpret_cast<const Piece*>(static_cast<const u8*>(from) + bytes - 16);
    [[maybe_unused]] const u8 ends = first.bytes[0] + last.bytes[15];
}
inline void tma_prefetch_map(const void*) {}
inline void tma_commit() { emulator::commit_boxes(); }
template <int PENDING>
void tma_wait_read() { emulator::wait_for_boxes(PENDING); }

#define TILE_NAMED_SUMS(name, T, constraint, BANDS_, REGISTERS_)                                      \
    using Sum = T;                                                                                    \
    static constexpr int BANDS = BANDS_, REGISTERS = REGISTERS_;                                      \
    Sum sums[BANDS * REGISTERS];                                                                      \
    static void declare() {}                                                                          \
    template <int N>                                                                                  \
    void discard_four() { __builtin_memset(sums + N, 0xFF, 4 * sizeof(Sum)); }                        \
    template <int N>                                                                                  \
    void read_four(Sum* to) const { __builtin_memcpy(to, sums + N, 4 * sizeof(Sum)); }
using emulator::wgmma_fence, emulator::wgmma_commit;
template <int PENDING>
void wgmma_wait() { emulator::wait_for_wgmma(PENDING); }
inline void arrive_after_copies(u32 barrier) { commit_copies(), wait_for_copies<0>(), mbarrier_arrive(barrier); }
template <int REGISTERS>
void give_up_registers() {}
template <int REGISTERS>
void take_registers() {}

}  // namespace tile
