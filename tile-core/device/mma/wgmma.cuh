// One matrix product on wgmma: where its sums lie, and how a stage is multiplied into them.
//
// wgmma multiplies a *band* of 64 positions of A by up to 256 of B. It runs apart from the warps that issue it, so a
// main loop may do other work between `issue` and `wait`.
#pragma once
#include "access.h"
#include "pipeline/operand.cuh"

namespace tile {

// A thread's sums of the tiles `A` and `B`, where `WARPGROUPS` divide A. A has the rows of the domain, unless `SWAPPED`.
// Products that share an operand are parts of one wide B or of one tall A.
template <class Sum, class A_, class B_, int WARPGROUPS, bool SWAPPED>
struct WgmmaFragment {
    using A = A_;
    using B = B_;
    static constexpr int PART_BANDS = A::EXTENT / (64 * WARPGROUPS), BANDS = A::PARTS * PART_BANDS;
    static constexpr int PART_REGISTERS = B::EXTENT / 2, REGISTERS = B::PARTS * PART_REGISTERS;
    Sum value[BANDS * REGISTERS];

    // Where a band starts in A's tile, counted from the warpgroup's first.
    TILE_DEVICE static constexpr int first_of(int band) { return band / PART_BANDS * A::EXTENT + band % PART_BANDS * 64; }

    TILE_DEVICE Sum& at(int accumulator, int i, int j) {
        const int a = SWAPPED ? j : i, b = SWAPPED ? i : j;
        const int band = accumulator % A::PARTS * PART_BANDS + a / 2;
        return value[band * REGISTERS + accumulator % B::PARTS * PART_REGISTERS + b / 2 * 4 + a % 2 * 2 + b % 2];
    }
};

// Multiplies stages that have `DEPTH` of K with a generated `Instruction`, whose sums are a whole `Fragment` or a slice of
// one of its bands.
template <class Instruction, class Fragment, int DEPTH>
struct Wgmma {
    using A = typename Fragment::A;
    using B = typename Fragment::B;
    static constexpr int STEPS = A::SPARSE ? 2 : 4;  // the instructions along K
    // With 16-bit values, two lanes of each four give an instruction its metadata, so one word serves both.
    static constexpr int METADATA_WORDS = DEPTH / 64;
    static constexpr int SUMS = Instruction::BANDS * Instruction::REGISTERS;
    Instruction instruction;

    struct Metadata {
        u32 word[Fragment::BANDS][2] = {};
    };

    // The descriptors of a stage's tiles, as this warpgroup sees them.
    struct Operands {
        Descriptor a, b;
    };

    // This lane's metadata of a sparse A, from the first or the second `half` of what a stage holds for its warp.
    TILE_DEVICE static Metadata load_metadata(const u8* of_warp, u32 lane, int half) {
        Metadata loaded;
        TILE_UNROLL for (int band = 0; A::SPARSE && band < Fragment::BANDS; ++band) {
            const u8* row = of_warp + (Fragment::first_of(band) + lane / 4) * 16;
            TILE_UNROLL for (int n = 0; n < METADATA_WORDS; ++n) {
                const u16* halves = reinterpret_cast<const u16*>(row) + half * 4 + lane % 4;
                const u32 word = METADATA_WORDS == 1 ? halves[0] | u32(halves[64]) << 16
                                                     : reinterpret_cast<const u32*>(row)[lane % 2 * 32 + n * 2 + lane / 2 % 2];
                loaded.word[band][n] = valid_metadata(word);
            }
        }
        return loaded;
    }

    // Starts a stage as one group, for the bands from `first_band` on and the positions of B from `first` on. Unless it
    // `adds`, it replaces the sums. The metadata is read while it runs, and must stay as it is until the wait.
    TILE_DEVICE void issue(Operands from, const Metadata& metadata, bool adds, int first_band = 0, int first = 0) {
        wgmma_fence();
        TILE_UNROLL for (int step = 0; step < STEPS; ++step) {
            TILE_UNROLL for (int own = 0; own < Instruction::BANDS; ++own) {
                const u64 a = from.a + A::advance(Fragment::first_of(first_band + own), step * 4 / STEPS);
                const u64 b = from.b + B::advance(first, step * 4 / STEPS);
                const u32 word = metadata.word[first_band + own][METADATA_WORDS == 2 ? step % 2 : 0];
                if (A::SPARSE && METADATA_WORDS == 1 && step == 1) instruction.template issue<1>(own, a, b, true, word);
                else instruction.template issue<0>(own, a, b, adds || step > 0, word);
            }
        }
        wgmma_commit();
    }

    // Waits until at most `PENDING` of the warpgroup's groups still run.
    template <int PENDING>
    TILE_DEVICE static void wait() { wgmma_wait<PENDING>(); }

    // Copies the sums out, once their last group has been waited for.
    template <int FIRST = 0>
    TILE_DEVICE void read(typename Instruction::Sum* to) {
        instruction.template read_four<FIRST>(to + FIRST);
        if constexpr (FIRST + 4 < SUMS) read<FIRST + 4>(to);
    }

    // Says that the next group replaces the sums, so that until now their registers were free for other values.
    template <int FIRST = 0>
    TILE_DEVICE void discard() {
        instruction.template discard_four<FIRST>();
        if constexpr (FIRST + 4 < SUMS) discard<FIRST + 4>();
    }
};

}  // namespace tile
