// Fills a stage of a chain's keys or values with a line of a tensor for each key, or with zeros. TMA cannot pick lines,
// so one warp copies 16 bytes a lane, into the same swizzle.
#pragma once
#include "chain.h"
#include "ptx/copy.cuh"

namespace tile {

template <class Operand, int KEYS>
struct KeyLines {
    using Tile = typename Operand::Tile;
    // A line lies in pieces of one swizzle span. Keys have such a piece in each panel, and values in each box.
    static constexpr u32 SPAN = Tile::K_MAJOR ? 128 : 2 * Tile::BOX, PIECE_STRIDE = Tile::K_MAJOR ? Tile::BYTES : 64 * SPAN;
    const u32 lane = thread_index() % 32;
    const u8* first;
    i64 offsets[KEYS / 32];  // of this lane's keys, in bytes, or -1

    template <class Arguments>
    TILE_DEVICE void find(const Arguments& args, const u32* batch, u32 block) {
        first = reinterpret_cast<const u8*>(Operand::data(args, Point<0, 0>{batch}));
        TILE_UNROLL for (int n = 0; n < KEYS / 32; ++n) offsets[n] = line_offset<Operand>(args, batch, block * KEYS + 32 * n + lane);
    }

    // Eight lanes take 128 bytes of a line. One warp hides no latency, so all is unrolled, and little is left for each copy.
    template <class Arguments>
    TILE_DEVICE void copy(const Arguments& args, u32 stage) const {
        constexpr int PASSES = (Operand::LINE_BYTES + 127) / 128;
        u32 sizes[PASSES];
        const u8* starts[PASSES];
        TILE_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
            const i32 left = 2 * Operand::length(args) - byte(pass);
            sizes[pass] = left > 0 ? smaller(left, 16) : 0, starts[pass] = first + (left > 0 ? byte(pass) : 0);
        }
        TILE_UNROLL for (u32 key = 0; key < KEYS; key += 4) {
            const i64 offset = shuffle(offsets[key / 32], key % 32 + lane / 8);
            // The swizzle repeats after eight lines.
            const u32 line = (key % 8 + lane / 8) * SPAN, eight = key / 8 * 8;
            const u32 base = stage + (Tile::K_MAJOR ? eight * SPAN : eight / 64 * Tile::BYTES + eight % 64 * SPAN);
            TILE_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
                const u32 to = base + byte(pass) / SPAN * PIECE_STRIDE + line + (byte(pass) % SPAN ^ line / 128 % (SPAN / 16) * 16);
                const u8* from = starts[pass] + (offset < 0 ? 0 : offset);
                if (byte(pass) >= Operand::LINE_BYTES) continue;
                if constexpr (Operand::HAS_WHOLE_VECTORS) copy_async_if(offset >= 0 && sizes[pass] > 0, to, from);
                else copy_async<16>(to, from, offset < 0 ? 0 : sizes[pass]);
            }
        }
    }

    TILE_DEVICE u32 byte(int pass) const { return 128 * pass + lane % 8 * 16; }
};

}  // namespace tile
