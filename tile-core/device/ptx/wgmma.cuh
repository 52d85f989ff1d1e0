// What surrounds Hopper's warpgroup matrix instruction. The instruction itself names each of its registers, so it is
// generated for its shape, as a struct that derives from `OperandSums` or has `TILE_NAMED_SUMS`, and has this member:
//
//     template <int SELECTOR> void issue(int band, u64 a, u64 b, bool adds, u32 metadata);
//
// Where A is in registers, `a` is the thread's four words of it.
#pragma once
#include "element.h"

namespace tile {

// Where wgmma finds an operand in shared memory. Moving along it changes only the low word, and so takes one addition.
struct Descriptor {
    u32 low, high;

    TILE_DEVICE u64 operator+(u32 vectors) const { return u64(high) << 32 | (low + vectors); }
};

// Describes an operand in shared memory, swizzled over `SWIZZLE` bytes. `leading` is the distance between swizzle
// spans along M or N, and `stride` that between groups of eight spans.
template <u32 SWIZZLE>
TILE_DEVICE Descriptor wgmma_descriptor(u32 address, u32 leading, u32 stride) {
    constexpr u32 MODE = SWIZZLE == 128 ? 1 : SWIZZLE == 64 ? 2 : 3;
    // In a cluster, the high bits of an address name its block.
    return {leading / 16 << 16 | address % (1 << 18) / 16, MODE << 30 | stride / 16};
}

// Has the compiler finish computing these registers here. Nothing may write what a wgmma reads once its fence is past.
template <class T, int COUNT>
TILE_DEVICE void fence_operands([[maybe_unused]] T (&registers)[COUNT]) {
#ifndef TILE_EMULATED
    TILE_UNROLL for (T& value : registers) {
        if constexpr (same_type<T, f32>) asm volatile("" : "+f"(value));
        else asm volatile("" : "+r"(value));
    }
#endif
}

// Sums that are C++ variables, and operands of the instruction. A loop that reads them after every stage is 3% faster
// with these than with named registers.
template <class T, int BANDS_, int REGISTERS_>
struct OperandSums {
    using Sum = T;
    static constexpr int BANDS = BANDS_, REGISTERS = REGISTERS_;
    Sum sums[BANDS * REGISTERS];

    TILE_DEVICE static void declare() {}

    template <int N>
    TILE_DEVICE void read_four(Sum* to) {
#ifndef TILE_EMULATED
        // The compiler does not know that the wait is what writes them.
        if constexpr (same_type<Sum, f32>) asm volatile("" : "+f"(sums[N]), "+f"(sums[N + 1]), "+f"(sums[N + 2]), "+f"(sums[N + 3]));
        else asm volatile("" : "+r"(sums[N]), "+r"(sums[N + 1]), "+r"(sums[N + 2]), "+r"(sums[N + 3]));
#endif
        to[0] = sums[N], to[1] = sums[N + 1], to[2] = sums[N + 2], to[3] = sums[N + 3];
    }
};

#ifndef TILE_EMULATED
// `BANDS` by `REGISTERS` sums in PTX registers of their own, `<name>0` and so on. NVRTC takes a tenth of a second
// longer over a main loop whose wgmmas have them all as operands.
#define TILE_NAMED_SUMS(name, T, constraint, BANDS_, REGISTERS_)                                                     \
    using Sum = T;                                                                                                   \
    static constexpr int BANDS = BANDS_, REGISTERS = REGISTERS_;                                                     \
    /* It must be the kernel's first statement, so that it comes before every use in the text of the PTX. */         \
    TILE_DEVICE static void declare() { asm volatile(".reg .b32 " #name "<%0>;" ::"n"(BANDS * REGISTERS)); }          \
    /* Copies an undefined value, which takes no instruction and tells ptxas that the registers were free. */         \
    template <int N>                                                                                                 \
    TILE_DEVICE void discard_four() {                                                                                \
        asm volatile("{ .reg .b32 none; mov.b32 " #name "%0, none; mov.b32 " #name "%1, none; mov.b32 " #name        \
                     "%2, none; mov.b32 " #name "%3, none; }" ::"n"(N), "n"(N + 1), "n"(N + 2), "n"(N + 3));          \
    }                                                                                                                \
    template <int N>                                                                                                 \
    TILE_DEVICE void read_four(Sum* to) const {                                                                      \
        asm volatile("mov.b32 %0, " #name "%4; mov.b32 %1, " #name "%5; mov.b32 %2, " #name "%6; mov.b32 %3, " #name "%7;" \
                     : constraint(to[0]), constraint(to[1]), constraint(to[2]), constraint(to[3])                    \
                     : "n"(N), "n"(N + 1), "n"(N + 2), "n"(N + 3));                                                  \
    }

TILE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TILE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
TILE_DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory"); }

// Changes the registers of each thread in the warpgroup.
template <int REGISTERS>
TILE_DEVICE void give_up_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS)); }
template <int REGISTERS>
TILE_DEVICE void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS)); }
#endif

}  // namespace tile
