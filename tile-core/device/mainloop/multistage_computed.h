// An operand of the multistage main loop that is computed, eight neighbours along K at a time, on its way to shared memory.
#pragma once
#include "formula.h"
#include "mainloop/multistage_operand.h"

namespace tile {

template <class Config, class Tile, int PARTS, u32 BASE, Order ORDER, class Formulas, class Block>
struct ComputedLoader : Pieces<Config, Tile, PARTS, BASE, 16> {
    using Own = Pieces<Config, Tile, PARTS, BASE, 16>;

    struct Point {
        const Block& block;
        i64 line, depth;
        bool has_line;
    };

    const Formulas formulas;
    const Block& block;
    // The tile starts at line `first` of `extent`, and the next stage at this multiple of 8 along K.
    const i64 first, extent;
    i64 octet;
    Vector<u32, 4> held[Own::COUNT];

    TILE_DEVICE ComputedLoader(Formulas formulas, const Block& block, i64 first, i64 extent, i64 skipped)
        : formulas(formulas), block(block), first(first), extent(extent), octet(skipped / 8) {}

    // Computes one of `shares` parts of a stage that has `depth` of its elements of K inside the matrix. Threads past
    // the tile's end take part too, since a formula may shuffle.
    TILE_DEVICE void start(u32, int depth, int share, int shares) {
        TILE_UNROLL for (int n = 0; n < Own::COUNT; ++n) {
            if (n * shares / Own::COUNT != share) continue;
            const i64 own = first + line_of<ORDER>(this->line + Own::lines_on(n)), line = smaller(own, extent - 1);
            const int along = (this->byte + Own::bytes_on(n)) / 16;
            TILE_UNROLL for (int k = 0; k < 8; k += 2) {
                const Point even{block, line, (octet + along) * 8 | k, own < extent}, odd{block, line, even.depth | 1, own < extent};
                held[n].words[k / 2] = pair_inside(formulas.pair(Own::part_of(n), even, odd), depth - along * 8 - k);
            }
        }
    }

    TILE_DEVICE void finish(u32 stage) {
        TILE_UNROLL for (int n = 0; n < Own::COUNT; ++n) {
            if (this->is_in_tile(n)) held[n].template store<false>(shared_memory() + this->destination(stage, n), 4);
        }
        octet += Tile::DEPTH / 8;
    }
};

}  // namespace tile
