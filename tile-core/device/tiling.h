// Turns the number of a work item into its place in the domain.
#pragma once
#include "platform.h"

namespace tile {

// Divides numbers below 2^31 without a division.
struct Divisor {
    u32 value, multiplier, shift;

    TILE_DEVICE u32 quotient(u32 number) const { return u32((u64(2 * number) * multiplier) >> 32) >> shift; }

    // Returns the remainder, and leaves the quotient in `number`.
    TILE_DEVICE u32 take(u32& number) const {
        const u32 whole = number;
        number = quotient(whole);
        return whole - number * value;
    }
};

template <int RANK>
struct Item {
    u32 batch[RANK ? RANK : 1];
    u32 row, column;  // in items
};

// Items go across a band, then along it. Odd bands run backwards, to start on what the last one left in L2.
template <int RANK>
struct Tiling {
    u32 items, banded_axis, band_length, last_band;
    Divisor band_items, band_width, last_band_width;
    Divisor batch_items[RANK ? RANK : 1];  // the items of one entry, then the extents of the inner batch dimensions

    TILE_DEVICE Item<RANK> item(u32 number) const {
        Item<RANK> item;
        if constexpr (RANK > 0) {
            u32 entry = number;
            number = batch_items[0].take(entry);
            TILE_UNROLL for (int d = RANK - 1; d > 0; --d) item.batch[d] = batch_items[d].take(entry);
            item.batch[0] = entry;
        }
        u32 band = number, along = band_items.take(band);
        const u32 across = band * band_width.value + (band == last_band ? last_band_width : band_width).take(along);
        if (band % 2) along = band_length - 1 - along;
        item.row = banded_axis ? along : across;
        item.column = banded_axis ? across : along;
        return item;
    }
};

}  // namespace tile
