// The parts of the emulated GPU. One cluster runs at a time, with a fiber for each of its threads.
#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace emulator {

// For each warp of the cluster, the last of its moments that is known to have passed.
struct Clock {
    std::vector<u32> moments;

    u32 operator[](u32 warp) const { return warp < moments.size() ? moments[warp] : 0; }

    void join(const Clock& other) {
        if (moments.size() < other.moments.size()) moments.resize(other.moments.size());
        for (size_t n = 0; n < other.moments.size(); ++n) moments[n] = std::max(moments[n], other.moments[n]);
    }
};

// The ordering that a barrier of any kind gives: all before an arrival precedes all after a wait for that phase.
struct Phase {
    u32 number = 0;
    Clock arrived, completed;

    void arrive();
    void complete() { completed = arrived, ++number; }
    void acquire() const;
};

struct Barrier : Phase {
    u32 threads = 0;

    // Returns the phase that was joined.
    u32 arrive(u32 expected_threads);
    void wait(u32 phase, const char* name);
};

// Work that takes effect only when its group is waited for, which is as late as the hardware may leave it.
struct Groups {
    std::vector<std::function<void()>> open;
    std::deque<std::vector<std::function<void()>>> committed;

    void commit() { committed.push_back(std::move(open)), open.clear(); }

    void wait(u32 pending) {
        for (; committed.size() > pending; committed.pop_front()) {
            for (auto& work : committed.front()) work();
        }
    }
};

// The last accesses to one byte of shared memory, each as a warp and its moment.
struct History {
    struct Access {
        u32 warp : 8, moment : 23, is_async : 1;
    } write, reads[2];
};

struct MemoryBarrier : Phase {
    int arrivals, pending_arrivals, pending_bytes = 0;
};

struct Block {
    u8* shared;
    u64 running_threads;
    std::vector<History> history;
    // The ordinary writes that TMA and wgmma are sure to see.
    Clock fenced;
    Barrier barriers[16];
    std::map<const u8*, MemoryBarrier> memory_barriers;
};

struct Warp {
    u32 number;  // in the cluster
    Block* block;
    Clock clock;
    // The instruction at which its lanes are gathering, and what each brought.
    const char* instruction = nullptr;
    u32 arrived = 0, round = 0;
    const void* brought[64];
    Groups products;
    bool products_fenced = false;
};

struct Thread {
    Place place;
    u32 lane;
    Warp* warp;
    void* stack_pointer;
    bool finished = false;
    const char* awaited = nullptr;
    bool (*is_ready)(const void*) = nullptr;
    const void* condition = nullptr;
    Groups copies, box_stores;
    u32 cluster_phase;
};

struct Launch {
    u64 lanes, blocks, threads, cluster, shared_bytes;
};

inline std::string_view target;
inline Launch launch;
inline std::vector<Block> blocks;
inline Thread* self;
inline Barrier cluster_barrier;
// Transfers that end on an mbarrier. The oldest lands only when no thread can go on without it.
inline std::deque<std::function<void()>> in_flight;

[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);

void suspend();

// Lets other threads run until `condition` holds. `what` names it if it never does.
template <class Condition>
void wait_until(const char* what, const Condition& condition) {
    if (condition()) return;
    self->awaited = what;
    self->condition = &condition;
    self->is_ready = [](const void* erased) { return (*static_cast<const Condition*>(erased))(); };
    suspend();
}

// Gathers the warp's lanes at `instruction`. The last to come runs `work` on what each lane brought.
template <class Brought, class Work>
void with_warp(const char* instruction, const Brought& brought, Work work) {
    Warp& warp = *self->warp;
    if (warp.arrived > 0 && warp.instruction != instruction) {
        fail("the lanes of a warp diverge: some are at %s and others at %s", warp.instruction, instruction);
    }
    warp.instruction = instruction;
    warp.brought[self->lane] = &brought;
    const u32 round = warp.round;
    if (++warp.arrived < launch.lanes) return wait_until(instruction, [&] { return warp.round != round; });
    work([&](u32 lane) -> const Brought& { return *static_cast<const Brought*>(warp.brought[lane]); });
    warp.arrived = 0;
    ++warp.round;
}

// TMA and wgmma reach shared memory through the asynchronous proxy.
enum class Use { READ, WRITE, ASYNC_READ, ASYNC_WRITE };

// Where a block's rank is in an address of the shared-memory window.
constexpr u32 RANK_SHIFT = 24;

u8* allocate(size_t bytes);
// Checks an access by the running warp for overruns and races. `by` names what makes it.
void touch(const void* address, size_t bytes, Use use, const char* by);
// The bytes at an address in the cluster's shared-memory window.
u8* shared_pointer(u32 address, u32 bytes, u32 alignment, const char* by);

// A NaN in every floating-point type but the FNUZ ones, where it is the lowest number.
constexpr u8 POISON = 0xFF;

}  // namespace emulator
