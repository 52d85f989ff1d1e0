// Which rows a work item of a chain has. A *slab* is one warp's 16 rows of one batch entry, and an item has `Config::SLABS`.
//
// Where the entries of one batch dimension multiply the same keys, that dimension is *packed*: an item takes the same
// slab of each such entry before it takes the next slab, so that they share their loads. Where the entries of
// one are *summed*, an item takes them one after another, and each has a number of its own.
#pragma once
#include "tiling.h"

namespace tile {

constexpr u32 SLAB_ROWS = 16;

// Items are tiled by their rows, and by their entries with the parts of a split innermost.
struct SlabOrder {
    Tiling<0> tiling;
    Divisor parts, batch[3];
};

template <class Config>
struct SlabItem {
    static constexpr int SUMMED = Config::SUMMED < 0 ? 0 : Config::SUMMED;
    u32 batch[3] = {};  // with 0 for the packed dimension, until a slab is chosen
    u32 part = 0, first_slab = 0;

    // The numbers that one item has.
    TILE_DEVICE static u32 entries(const SlabOrder& order) { return Config::SUMMED < 0 ? 1 : order.batch[SUMMED].value; }
    TILE_DEVICE bool is_last_entry(const SlabOrder& order) const { return Config::SUMMED < 0 || batch[SUMMED] + 1 == entries(order); }

    TILE_DEVICE void find(const SlabOrder& order, u32 number) {
        if constexpr (Config::SUMMED >= 0) batch[SUMMED] = order.batch[SUMMED].take(number);
        const Item<0> item = order.tiling.item(number);
        // The rows that take longest go first in every band. Under a causal mask they are the last.
        const bool is_reversed = order.tiling.band_width.quotient(item.column) % 2 != Config::FIRST_ROWS_SEE_MOST;
        first_slab = Config::SLABS * (is_reversed ? item.row : order.tiling.band_length - 1 - item.row);
        u32 entry = item.column;
        part = Config::SPLITS ? order.parts.take(entry) : 0;
        // Entries that read the same matrices in the feeder run together, and so find them in L2.
        TILE_UNROLL for (int n = 5; n >= 0; --n) {
            const int d = n % 3, has_own_matrices = Config::MATRIX_DIMENSIONS >> d & 1;
            if (d < Config::BATCH_RANK && d != Config::SUMMED && has_own_matrices != n / 3) batch[d] = d == Config::PACKED ? 0 : order.batch[d].take(entry);
        }
    }

    // Moves to the batch entry of one of the item's slabs, and returns that slab's first row.
    TILE_DEVICE i32 enter(const SlabOrder& order, u32 slab) {
        slab += first_slab;
        if constexpr (Config::PACKED >= 0) batch[Config::PACKED] = order.batch[Config::PACKED].take(slab);
        return slab * SLAB_ROWS;
    }
};

}  // namespace tile
