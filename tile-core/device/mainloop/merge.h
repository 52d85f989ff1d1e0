// Stands in for the products in the launch that finishes a chain whose keys were split: it merges the parts' sums and
// states, always in one order.
#pragma once
#include "mainloop/grid.h"

namespace tile {

// A thread holds one row and four columns.
template <class Shape, class Config, class Arguments>
struct MergeBlock : GridBlock<Shape> {
    const Arguments& args;
    u32 part = 0;
    f32 sums[1][4] = {}, states[Config::STATES + 1][1];

    struct Merged {
        const f32* sums;

        TILE_DEVICE f32 at(int, int, int j) const { return sums[j]; }
    };

    TILE_DEVICE u32 depth_part() const { return part; }

    TILE_DEVICE Merged multiply() {
        TILE_UNROLL for (int n = 0; n < Config::STATES; ++n) states[n][0] = Config::initial_state(n);
        _Pragma("unroll 16") for (; part < args.parts; ++part) run_once<Config::template Merging>(args, *this, *this);
        return {sums[0]};
    }
};

}  // namespace tile
