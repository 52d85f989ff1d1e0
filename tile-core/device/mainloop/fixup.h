// Stands in for the product in the launch that finishes a split K: it adds up the parts' sums, always in one order.
#pragma once
#include "mainloop/grid.h"

namespace tile {

// A thread holds one row and four columns of each accumulator. Temporaries are padded, so all four can be loaded.
template <class Sum, int ACCUMULATORS>
struct SummedParts {
    struct alignas(16) Four {
        Sum at[4];
    };
    Four sums[ACCUMULATORS] = {};

    template <class Add>
    TILE_DEVICE void add(int accumulator, const Sum* first, i64 stride, u32 parts, Add add) {
        constexpr u32 AT_ONCE = 8;
        for (u32 part = 0; part < parts; part += AT_ONCE) {
            Four loaded[AT_ONCE] = {};
            TILE_UNROLL for (u32 n = 0; n < AT_ONCE; ++n) {
                if (part + n < parts) loaded[n] = *reinterpret_cast<const Four*>(first + (part + n) * stride);
            }
            TILE_UNROLL for (const Four& four : loaded) {
                TILE_UNROLL for (int j = 0; j < 4; ++j) sums[accumulator].at[j] = add(sums[accumulator].at[j], four.at[j]);
            }
        }
    }

    TILE_DEVICE Sum at(int accumulator, int, int j) const { return sums[accumulator].at[j]; }
};

}  // namespace tile
