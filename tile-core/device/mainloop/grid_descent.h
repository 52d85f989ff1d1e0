// A block that takes tile after tile down the rows, so that its reductions over rows can keep a running state.
#pragma once
#include "mainloop/grid.h"

namespace tile {

// Its tiles are `row_step` apart. Neighbouring blocks then read neighbouring rows.
template <class Base>
struct DescendingBlock : Base {
    const i64 row_step, rows;
    i64 first_row = Base::row();

    TILE_DEVICE DescendingBlock(const auto& tiling, i64 item_columns, i64 columns, i64 row_step, i64 rows)
        : Base(tiling, item_columns, columns), row_step(row_step), rows(rows) {}

    // It stays at its last tile.
    TILE_DEVICE bool next_work() {
        if (Base::next_work()) return true;
        return first_row + row_step < rows && (first_row += row_step, true);
    }

    TILE_DEVICE i64 row() const { return first_row; }
    TILE_DEVICE void join() const {
        if (this->calls == 1) Base::join();
    }
};

}  // namespace tile
