// Fills the left operand's share of a stage with rows picked by an index. TMA cannot, so all four warps of the producer
// warpgroup copy 16 bytes a lane, into the same swizzle.
#pragma once
#include "access.h"
#include "ptx/copy.cuh"

namespace tile {

template <class Config>
struct GatheredRows {
    static constexpr int ROWS = Config::Left::EXTENT / 4, HELD = (ROWS + 31) / 32;  // of each warp, and of each lane
    const u8* first;
    i32 positions[HELD];

    TILE_DEVICE static u32 lane() { return thread_index() % 32; }
    TILE_DEVICE static u32 first_row() { return thread_index() / 32 * ROWS; }

    template <class Arguments, class Work>
    TILE_DEVICE GatheredRows(const Arguments& args, const Work& work) : first(Config::gathered_data(args, work)) {
        const i32 end = Config::GROUPED ? work.group_end : args.rows;
        TILE_UNROLL for (int n = 0; n < HELD; ++n) {
            const i32 own = 32 * n + lane(), row = work.row() + first_row() + own;
            positions[n] = own < ROWS && row < end ? Config::gathered_position(args, work, row) : -1;
        }
    }

    template <class Arguments>
    TILE_DEVICE void copy(const Arguments& args, u32 k, u32 tile, u32 barrier) const {
        const u32 piece = lane() % 8;
        const i64 offset = i64(k) * (128 * Config::PANELS) + piece * 16;
        const i32 left = distance(offset, args.gathered_row_bytes);
        TILE_UNROLL for (int own = 0; own < ROWS; own += 4) {
            const i32 position = shuffle_word(positions[own / 32], own % 32 + lane() / 8);
            const u32 row = first_row() + own + lane() / 8;
            const u8* const from = first + (left > 0 ? offset : 0) + u64(position < 0 ? 0 : u32(position)) * args.gathered_stride_bytes;
            TILE_UNROLL for (int panel = 0; panel < Config::PANELS; ++panel) {
                const i32 bytes = left > 128 * panel ? smaller(left - 128 * panel, 16) : 0;
                const u32 to = tile + panel * Config::Left::BYTES + row * 128 + (piece ^ row % 8) * 16;
                copy_async<16>(to, from + (bytes > 0 ? 128 * panel : 0), position < 0 ? 0 : bytes);
            }
        }
        arrive_after_copies(barrier);
    }
};

}  // namespace tile
