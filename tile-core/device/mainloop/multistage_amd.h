// AMD's half of the multistage main loop: wide loads through registers into LDS, and MFMA or SMFMAC.
#pragma once
#include "amdgcn/mfma.h"
#include "mainloop/multistage.h"

namespace tile {

// Moved as a native vector, because the compiler would split a struct into words or keep it in scratch memory.
template <int BYTES>
using NativeWords = u32 __attribute__((ext_vector_type(BYTES / 4)));

// Ties go away from zero. A NaN's payload must neither carry into its sign nor be dropped whole.
TILE_DEVICE u32 nearest_tf32(u32 bits) { return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC00000 : (bits + 0x1000) & ~0x1FFFu; }

// A lane reads 16 bytes of A at once, which feed `PACK` instructions. That permutes K, and alike in both operands.
template <class Instruction, int UNIT_, int PACK>
struct Mfma {
    using Sum = typename Instruction::Sum;
    static constexpr int UNIT = UNIT_, A_SUMS = UNIT * UNIT / 64, B_SUMS = 1;
    // Loads start as early as they can, since their stage waits for them.
    static constexpr bool SPREADS_COPIES = false;

    // Where in a unit's sums the lane's `a`th position of A is.
    TILE_DEVICE static constexpr int place(int a, int) { return a; }

    template <int SIZE, int BYTES, bool RAGGED>
    struct Copy {
        using Chunk = Vector<typename Unsigned<SIZE>::Type, BYTES / SIZE>;
        Chunk held;

        TILE_DEVICE void start(u32, const void* from, int bytes) {
            held = {};
            held.template load<RAGGED>(from, bytes / SIZE);
        }

        TILE_DEVICE void finish(u32 to) {
            *reinterpret_cast<NativeWords<BYTES>*>(shared_memory() + to) = __builtin_bit_cast(NativeWords<BYTES>, held);
        }
    };

    TILE_DEVICE static void commit() {}
    template <int>
    TILE_DEVICE static void wait() {}

    // Where the words of a 16-bit unit are, each a pair along K: the lane's first, and how far each is from that.
    template <bool>
    struct Pair {
        static constexpr bool SHARES_EIGHTS = false;
        TILE_DEVICE static u32 own_line(u32 lane) { return lane % UNIT; }
        TILE_DEVICE static u32 own_depth(u32 lane) { return lane / UNIT * 8; }
        TILE_DEVICE static constexpr int lines_on(int) { return 0; }
        TILE_DEVICE static constexpr int depth_on(int word) { return 2 * word; }
    };

    // Loads the unit that starts `position` after the warp's `first`, and `depth` bytes into the tile at `tile`.
    template <class Tile, bool, int WORDS>
    TILE_DEVICE static void load(Registers<WORDS>& unit, u32 tile, u32 lane, u32 first, u32 position, u32 depth) {
        const u32 own = tile + Tile::at(first + lane % UNIT, lane / UNIT * 4 * WORDS);
        TILE_UNROLL for (int word = 0; word < WORDS; word += Tile::K_MAJOR ? 4 : 1) {
            if constexpr (Tile::K_MAJOR) {
                const u8* place = shared_memory() + Tile::moved(own, Tile::at(position, depth + 4 * word));
                const auto chunk = *reinterpret_cast<const NativeWords<16>*>(place);
                TILE_UNROLL for (int n = 0; n < 4; ++n) unit.word[word + n] = chunk[n];
            } else {
                unit.word[word] = Tile::gather(own, position, depth + 4 * word);
            }
        }
        // The instruction would truncate, which biases every sum toward zero.
        if constexpr (Instruction::TF32) {
            TILE_UNROLL for (u32& word : unit.word) word = nearest_tf32(word);
        }
    }

    // The metadata for a unit of sparse A, whose rows have it `STRIDE` bytes apart from `rows` on.
    template <int SIZE, int STRIDE>
    TILE_DEVICE static u32 load_metadata(const u8* rows, u32 lane) {
        return reinterpret_cast<const typename Unsigned<4 / SIZE>::Type*>(rows + lane % UNIT * STRIDE)[lane / UNIT];
    }

    template <int SIZE, int B_WORDS>
    TILE_DEVICE static void multiply(Sum (&sums)[A_SUMS], const Registers<4>& a, const Registers<B_WORDS>& b,
                                     u32 metadata) {
        TILE_UNROLL for (int n = 0; n < PACK; ++n) {
            Instruction::issue(sums, a.template piece<PACK>(n), b.template piece<PACK>(n),
                               metadata >> n * 32 / SIZE / PACK);
        }
    }
};

}  // namespace tile
