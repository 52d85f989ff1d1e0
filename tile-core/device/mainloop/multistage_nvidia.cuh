// NVIDIA's half of the multistage main loop: `cp.async`, `ldmatrix`, and `mma.sync` or `mma.sp`.
#pragma once
#include "mainloop/multistage.h"
#include "ptx/copy.cuh"
#include "ptx/matrix.cuh"
#include "ptx/mma.cuh"

namespace tile {

// A unit is two instructions side by side, so that `ldmatrix.x4` feeds either operand.
template <class Instruction>
struct MmaSync {
    using Sum = typename Instruction::Sum;
    static constexpr int UNIT = 16, A_SUMS = 2, B_SUMS = 4;
    // Copies cost issue slots but no registers, so they are spread between the products.
    static constexpr bool SPREADS_COPIES = true;

    // Where in a unit's sums the lane's `a`th position of A meets its `b`th of B.
    TILE_DEVICE static constexpr int place(int a, int b) { return b / 2 * 4 + a * 2 + b % 2; }

    template <int, int BYTES, bool>
    struct Copy {
        TILE_DEVICE void start(u32 to, const void* from, int bytes) {
            copy_async<BYTES>(shared_address(shared_memory()) + to, from, bytes);
        }
        TILE_DEVICE void finish(u32) {}
    };

    TILE_DEVICE static void commit() { commit_copies(); }
    template <int PENDING>
    TILE_DEVICE static void wait() { wait_for_copies<PENDING>(); }

    // A word is an 8x8 matrix of the unit: eight positions by 16 bytes of K.
    template <bool IS_A, int WORDS>
    struct Word {
        TILE_DEVICE static constexpr u32 position(u32 word) { return 8 * (IS_A ? word % 2 : word / (WORDS / 2)); }
        TILE_DEVICE static constexpr u32 depth(u32 word) { return 16 * (IS_A ? word / 2 : word % (WORDS / 2)); }
    };

    // Where the words of a 16-bit unit are, each a pair along K: the lane's first, and how far each is from that.
    template <bool IS_A>
    struct Pair {
        static constexpr bool SHARES_EIGHTS = true;
        TILE_DEVICE static u32 own_line(u32 lane) { return lane / 4; }
        TILE_DEVICE static u32 own_depth(u32 lane) { return lane % 4 * 2; }
        TILE_DEVICE static constexpr int lines_on(int word) { return Word<IS_A, 4>::position(word); }
        TILE_DEVICE static constexpr int depth_on(int word) { return Word<IS_A, 4>::depth(word) / 2; }
    };

    // Loads the unit that starts `position` after the warp's `first`, and `depth` bytes into the tile at `tile`.
    template <class Tile, bool IS_A, int WORDS>
    TILE_DEVICE static void load(Registers<WORDS>& unit, u32 tile, u32 lane, u32 first, u32 position, u32 depth) {
        using At = Word<IS_A, WORDS>;
        if constexpr (Tile::K_MAJOR || Tile::SIZE == 2) {
            const u32 matrix = first + At::position(lane / 8), start = At::depth(lane / 8);
            const u32 own =
                tile + (Tile::K_MAJOR ? Tile::at(matrix + lane % 8, start) : Tile::at(matrix, start + lane % 8 * 2));
            TILE_UNROLL for (int word = 0; word < WORDS; word += 4) {
                const u32 address =
                    Tile::moved(shared_address(shared_memory()) + own, Tile::at(position + At::position(word), depth));
                u32 words[4];
                load_matrices<!Tile::K_MAJOR>(words, address);
                TILE_UNROLL for (int n = 0; n < 4; ++n) unit.word[word + n] = words[n];
            }
        } else {
            const u32 own = tile + Tile::at(first + lane / 4, lane % 4 * 4);
            TILE_UNROLL for (int word = 0; word < WORDS; ++word) {
                unit.word[word] = Tile::gather(own, position + At::position(word), depth + At::depth(word));
            }
        }
        // The instruction would truncate, which biases every sum toward zero.
        if constexpr (Tile::SIZE == 4) {
            TILE_UNROLL for (u32& word : unit.word) word = round_to_tf32(word);
        }
    }

    // The metadata for a unit of sparse A, whose rows have it `STRIDE` bytes apart from `rows` on.
    template <int SIZE, int STRIDE>
    TILE_DEVICE static u32 load_metadata(const u8* rows, u32 lane) {
        rows += lane / 4 * STRIDE;
        if constexpr (SIZE == 1) return *reinterpret_cast<const u32*>(rows + lane % 2 * 8 * STRIDE + lane / 2 % 2 * 4);
        const u16* upper = reinterpret_cast<const u16*>(rows) + lane % 2;
        return upper[0] | u32(upper[4 * STRIDE]) << 16;
    }

    template <int SIZE, int B_WORDS>
    TILE_DEVICE static void multiply(Sum (&sums)[8], const Registers<4>& a, const Registers<B_WORDS>& b,
                                     u32 metadata) {
        TILE_UNROLL for (int half = 0; half < 2; ++half) {
            Sum d[4];
            TILE_UNROLL for (int n = 0; n < 4; ++n) d[n] = sums[4 * half + n];
            Instruction::issue(d, a, b.template piece<2>(half), metadata);
            TILE_UNROLL for (int n = 0; n < 4; ++n) sums[4 * half + n] = d[n];
        }
    }
};

}  // namespace tile
