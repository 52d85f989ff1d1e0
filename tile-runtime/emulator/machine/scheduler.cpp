// Runs each warp alone for as long as it can go on, which is the order least kind to a missing barrier.

// Saves the callee-saved registers and the stack pointer in `*from`, and goes on from those at `to`.
extern "C" void switch_stacks(void** from, void* to);

#if defined(__x86_64__)
asm(R"(
    .pushsection .text
switch_stacks:
    .irp name, rbp, rbx, r12, r13, r14, r15
    push %\name
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp name, r15, r14, r13, r12, rbx, rbp
    pop %\name
    .endr
    pop %rax
    jmp *%rax
    .popsection
)");
constexpr int SAVED_WORDS = 8, RETURN_WORD = 6;
#elif defined(__aarch64__)
asm(R"(
    .pushsection .text
switch_stacks:
    .irp name, x30, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19, d15, d14, d13, d12, d11, d10, d9, d8
    str \name, [sp, -16]!
    .endr
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    .irp name, d8, d9, d10, d11, d12, d13, d14, d15, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30
    ldr \name, [sp], 16
    .endr
    ret
    .popsection
)");
constexpr int SAVED_WORDS = 40, RETURN_WORD = 38;
#else
#error "the emulator runs on x86-64 and AArch64"
#endif

namespace emulator {

// The odd part keeps the tops of the stacks out of each other's cache sets.
constexpr size_t STACK_BYTES = (512 << 10) + 1088;

static void* scheduler_stack_pointer;
static void (*kernel)(const void*);
static const void* kernel_arguments;

void fail(const char* format, ...) {
    if (self) fprintf(stderr, "block %u, thread %u: ", self->place.block, self->place.thread);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    _exit(1);
}

const Place& place() { return self->place; }

void suspend() { switch_stacks(&self->stack_pointer, scheduler_stack_pointer); }

static void run_thread() {
    kernel(kernel_arguments);
    if (!self->box_stores.open.empty() || !self->box_stores.committed.empty())
        fail("the thread exits before its TMA stores are read");
    self->finished = true;
    --self->warp->block->running_threads;
    suspend();
}

// Returns whether any lane went on.
static bool run_warp(Thread* lanes) {
    for (bool ever = false;; ever = true) {
        bool resumed = false;
        for (self = lanes; self < lanes + launch.lanes; ++self) {
            if (self->finished || (self->is_ready && !self->is_ready(self->condition))) continue;
            switch_stacks(&scheduler_stack_pointer, self->stack_pointer);
            resumed = true;
        }
        if (!resumed) return ever;
    }
}

static void report_deadlock(const std::vector<Thread>& threads) {
    std::string waits;
    const Thread* last = nullptr;
    for (const Thread& thread : threads) {
        if (thread.finished || (last && last->warp == thread.warp && last->awaited == thread.awaited)) continue;
        last = &thread;
        waits += "\n  block " + std::to_string(thread.place.block) + ", thread " + std::to_string(thread.place.thread) +
                 " waits at " + thread.awaited;
    }
    self = nullptr;
    if (last) fail("deadlock:%s", waits.c_str());
}

static void run_cluster(u32 first_block, u8* stacks) {
    std::vector<Thread> threads(launch.cluster * launch.threads);
    std::vector<Warp> warps(threads.size() / launch.lanes);
    cluster_barrier = {};
    for (Block& block : blocks) {
        block = {block.shared, launch.threads, std::vector<History>(launch.shared_bytes)};
        memset(block.shared, POISON, launch.shared_bytes);
    }
    for (u32 n = 0; n < threads.size(); ++n) {
        const u32 rank = n / launch.threads, lane = n % launch.lanes, warp = n / launch.lanes;
        if (lane == 0) {
            warps[warp] = {warp, &blocks[rank], {std::vector<u32>(warps.size())}};
            warps[warp].clock.moments[warp] = 1;
        }
        void** saved = reinterpret_cast<void**>(stacks + (n + 1) * STACK_BYTES) - SAVED_WORDS;
        std::fill_n(saved, SAVED_WORDS, nullptr);
        saved[RETURN_WORD] = reinterpret_cast<void*>(run_thread);
        const Place place{u32(n % launch.threads), first_block + rank, u32(launch.blocks), rank, blocks[rank].shared};
        threads[n] = {place, lane, &warps[warp], saved};
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t first = 0; first < threads.size(); first += launch.lanes) moved |= run_warp(&threads[first]);
        if (!moved && !in_flight.empty()) {
            self = nullptr;
            in_flight.front()();
            in_flight.pop_front();
            moved = true;
        }
    }
    report_deadlock(threads);
}

static void run_grid(void (*entry)(const void*), const void* arguments) {
    kernel = entry, kernel_arguments = arguments;
    const size_t stack_bytes = launch.cluster * launch.threads * STACK_BYTES;
    void* stacks =
        mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) fail("there is no memory for the threads' stacks");
    for (u32 rank = 0; rank < launch.cluster; ++rank) blocks.push_back({allocate(launch.shared_bytes)});
    for (u32 first = 0; first < launch.blocks; first += launch.cluster) run_cluster(first, static_cast<u8*>(stacks));
}

void Phase::arrive() {
    arrived.join(self->warp->clock);
    ++self->warp->clock.moments[self->warp->number];
}

void Phase::acquire() const { self->warp->clock.join(completed); }

u32 Barrier::arrive(u32 expected_threads) {
    const u32 joined = number;
    Phase::arrive();
    if (++threads == expected_threads) threads = 0, complete();
    return joined;
}

void Barrier::wait(u32 phase, const char* name) {
    wait_until(name, [&] { return number != phase; });
    acquire();
}

static Barrier& named_barrier(u32 number, u32 threads) {
    if (number >= 16 || threads % launch.lanes) fail("barrier %u for %u threads does not exist", number, threads);
    return self->warp->block->barriers[number];
}

void arrive_threads(u32 number, u32 threads) { named_barrier(number, threads).arrive(threads), sync_warp(); }

void sync_threads(u32 number, u32 threads) {
    Barrier& barrier = named_barrier(number, threads);
    barrier.wait(barrier.arrive(threads), number == 0 ? "the block's barrier" : "a named barrier");
}

void sync_block() { sync_threads(0, launch.threads); }

void sync_warp() {
    with_warp("the warp's barrier", 0, [](auto) {});
}

bool elect_one() {
    with_warp("elect.sync", 0, [](auto) {});
    return self->lane == 0;
}

u32 shuffle(u32 word, u32 lane) {
    struct Brought {
        u32 word, lane, *result;
    };
    u32 result;
    with_warp("a shuffle", Brought{word, lane, &result}, [](auto of) {
        for (u32 n = 0; n < launch.lanes; ++n) *of(n).result = of(of(n).lane % launch.lanes).word;
    });
    return result;
}

}  // namespace emulator
