// Checks each access of a kernel: that it is aligned, that it is inside a buffer, and, in shared memory, that a barrier
// orders it after the accesses of other warps. The compiler's sanitizer passes insert the calls at the end of this
// file.

namespace emulator {

// Buffers lie this far apart in one reserved range, so an address in the range but in no buffer is an overrun.
constexpr size_t GAP_BYTES = size_t(1) << 27, ARENA_BYTES = size_t(1) << 37;

struct Region {
    u8* start;
    size_t bytes;
};

static Region arena;
static std::vector<Region> regions;

u8* allocate(size_t bytes) {
    void* start = nullptr;
    if (__has_feature(address_sanitizer)) {
        if (posix_memalign(&start, 1024, bytes)) fail("there is no memory for %zu bytes", bytes);
    } else {
        const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        if (!arena.bytes) arena = {static_cast<u8*>(mmap(nullptr, ARENA_BYTES, PROT_NONE, flags, -1, 0)), ARENA_BYTES};
        u8* end = regions.empty() ? arena.start : regions.back().start + regions.back().bytes;
        start = arena.start + ((end - arena.start) / GAP_BYTES + 2) * GAP_BYTES;
        const bool fits = arena.start != MAP_FAILED && static_cast<u8*>(start) + bytes <= arena.start + arena.bytes;
        if (!fits || mprotect(start, bytes, PROT_READ | PROT_WRITE)) fail("there is no memory for %zu bytes", bytes);
    }
    regions.push_back({static_cast<u8*>(start), bytes});
    return regions.back().start;
}

// What makes an access: an instruction, or else the code at an address.
struct Culprit {
    const char* instruction;
    const void* code;

    const char* name() const {
        Dl_info symbol;
        if (instruction) return instruction;
        if (!dladdr(code, &symbol) || !symbol.dli_sname) return "the kernel";
        const char* demangled = abi::__cxa_demangle(symbol.dli_sname, nullptr, nullptr, nullptr);
        return demangled ? demangled : symbol.dli_sname;
    }
};

static bool reads(Use use) { return use == Use::READ || use == Use::ASYNC_READ; }

static void check_order(Block& block, size_t offset, size_t bytes, Use use, Culprit by) {
    const Warp& warp = *self->warp;
    const History::Access now{warp.number, warp.clock[warp.number], use == Use::ASYNC_READ || use == Use::ASYNC_WRITE};
    for (size_t at = offset; at < offset + bytes; ++at) {
        History& history = block.history[at];
        const auto must_follow = [&](History::Access earlier, const char* did) {
            if (earlier.moment <= warp.clock.moments[earlier.warp]) return;
            const u32 warps = launch.threads / launch.lanes;
            fail("missing barrier: byte %zu of shared memory, which warp %u of block %u of the cluster %s, is %s by %s",
                 at, earlier.warp % warps, earlier.warp / warps, did, reads(use) ? "read" : "written", by.name());
        };
        must_follow(history.write, "wrote");
        if (use == Use::ASYNC_READ && !history.write.is_async &&
            history.write.moment > block.fenced[history.write.warp]) {
            fail("missing fence.proxy.async: byte %zu of shared memory is written by a thread, then read by %s", at,
                 by.name());
        }
        if (!reads(use)) {
            for (History::Access read : history.reads) {
                must_follow(read, "read");
                // Another warp's read was handed over through a barrier. This warp's own may still be on its way.
                if (now.is_async && !read.is_async && read.warp == now.warp && read.moment > block.fenced[read.warp]) {
                    fail(
                        "missing fence.proxy.async: byte %zu of shared memory is read by this warp, then written by %s",
                        at, by.name());
                }
            }
            history = {now};
        } else {
            if (history.reads[0].warp != now.warp) history.reads[1] = history.reads[0];
            history.reads[0] = now;
        }
    }
}

static void check(const u8* address, size_t bytes, Use use, Culprit by) {
    for (Block& block : blocks) {
        const size_t offset = address - block.shared;
        if (offset < launch.shared_bytes && bytes <= launch.shared_bytes - offset)
            return check_order(block, offset, bytes, use, by);
    }
    if (size_t(address - arena.start) >= arena.bytes || bytes == 0) return;
    const Region* nearest = &regions[0];
    for (const Region& region : regions) {
        if (address >= region.start - GAP_BYTES / 2) nearest = &region;
    }
    const ptrdiff_t offset = address - nearest->start;
    if (offset >= 0 && offset + bytes <= nearest->bytes) return;
    const bool shared = nearest >= &regions.back() + 1 - blocks.size();
    fail("overrun: %zu bytes at offset %td of %s, which has %zu, are %s by %s", bytes, offset,
         shared ? "shared memory" : "a buffer", nearest->bytes, reads(use) ? "read" : "written", by.name());
}

void touch(const void* address, size_t bytes, Use use, const char* by) {
    check(static_cast<const u8*>(address), bytes, use, {by});
}

u32 shared_address(const void* pointer) {
    return (self->place.rank << RANK_SHIFT) + u32(static_cast<const u8*>(pointer) - self->place.shared);
}

u8* shared_pointer(u32 address, u32 bytes, u32 alignment, const char* by) {
    const u32 rank = address >> RANK_SHIFT, offset = address - (rank << RANK_SHIFT);
    if (rank >= launch.cluster || offset + bytes > launch.shared_bytes) {
        fail("overrun: %s uses %u bytes at offset %u of the shared memory of rank %u, which has %llu", by, bytes,
             offset, rank, rank < launch.cluster ? launch.shared_bytes : 0);
    }
    if (blocks[rank].running_threads == 0) fail("%s uses the shared memory of rank %u, which has exited", by, rank);
    if (offset % alignment) fail("misaligned: %s needs a multiple of %u, not offset %u", by, alignment, offset);
    return blocks[rank].shared + offset;
}

}  // namespace emulator

#if !__has_feature(address_sanitizer)
#define CHECK(address, size, use)                                                                          \
    if (size_t(static_cast<const emulator::u8*>(address) - emulator::arena.start) < emulator::arena.bytes) \
    emulator::check(static_cast<const emulator::u8*>(address), size, emulator::Use::use,                   \
                    {nullptr, __builtin_return_address(0)})
#define HOOKS(prefix, size)                                                \
    void prefix##read##size(void* address) { CHECK(address, size, READ); } \
    void prefix##write##size(void* address) { CHECK(address, size, WRITE); }
#define HOOKS_OF_EACH_SIZE(prefix) HOOKS(prefix, 1) HOOKS(prefix, 2) HOOKS(prefix, 4) HOOKS(prefix, 8) HOOKS(prefix, 16)

extern "C" {
HOOKS_OF_EACH_SIZE(__tsan_)
HOOKS_OF_EACH_SIZE(__tsan_unaligned_)

void __tsan_init() {}

void* __tsan_memmove(void* to, const void* from, size_t bytes) {
    CHECK(from, bytes, READ);
    CHECK(to, bytes, WRITE);
    return memmove(to, from, bytes);
}

void* __tsan_memcpy(void* to, const void* from, size_t bytes) __attribute__((alias("__tsan_memmove")));

void* __tsan_memset(void* to, int byte, size_t bytes) {
    CHECK(to, bytes, WRITE);
    return memset(to, byte, bytes);
}

struct Misalignment {
    const char* file;
    unsigned line, column;
    const void* type;
    unsigned char log_alignment;
};

void __ubsan_handle_type_mismatch_v1_abort(const Misalignment* site, const void* address) {
    emulator::fail("misaligned: line %u needs a multiple of %u, not address %p", site->line, 1u << site->log_alignment,
                   address);
}
}
#endif
