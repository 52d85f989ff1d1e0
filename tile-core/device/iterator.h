// The predicated tile iterator. `src/iterator` has its twin on the host, and describes the types.
#pragma once
#include "vector.h"

namespace tile {

struct Levels {
    int column, row, group, cluster, tile;
};

struct ThreadMap {
    Levels shape, iterations, delta, count;
};

struct Params {
    i64 stride, increment_row, increment_group, increment_cluster;
    i64 advance_row, advance_group, advance_cluster, advance_tile;
};

// `Moved` is the `Fragment` of one step. `RAGGED` says whether a vector may straddle the last column.
template <ThreadMap MAP, class Moved, bool RAGGED>
struct PredicatedTileIterator {
    using Element = typename Moved::Element;

    const Params& params;
    u8* pointer;
    int rows_left, columns_left;
    int steps = 0;

    // Starts at `row` of the column that `first` is the top of, with so many rows and columns left in the tensor.
    TILE_DEVICE PredicatedTileIterator(const Params& params, Element* first, i64 row, int rows_left, int columns_left)
        : params(params), pointer(reinterpret_cast<u8*>(first) + row * params.stride), rows_left(rows_left),
          columns_left(columns_left) {}

    // Calls `visit(line, column, address, elements inside)` for each access of this step.
    template <class Visit>
    TILE_DEVICE void walk(Visit visit) const {
        constexpr Levels ITERATIONS = MAP.iterations, DELTA = MAP.delta;
        u8* address = pointer;
        TILE_UNROLL for (int line = 0; line < ITERATIONS.cluster * ITERATIONS.group * ITERATIONS.row; ++line) {
            const int row = line % ITERATIONS.row, group = line / ITERATIONS.row % ITERATIONS.group;
            const int cluster = line / ITERATIONS.row / ITERATIONS.group;
            if (line > 0) address += row > 0 ? params.increment_row : group > 0 ? params.increment_group : params.increment_cluster;
            const bool inside = row * DELTA.row + group * DELTA.group + cluster * DELTA.cluster < rows_left;
            TILE_UNROLL for (int column = 0; column < ITERATIONS.column; ++column) {
                const int across = column * DELTA.column;
                visit(line, column, address + across * sizeof(Element), inside ? columns_left - across : 0);
            }
        }
    }

    // Leaves the vectors that are outside the tensor as they are.
    TILE_DEVICE void load(Moved& fragment) const {
        walk([&](int line, int column, const u8* address, int inside) {
            fragment.vectors[line][column].template load<RAGGED>(address, inside);
        });
    }

    TILE_DEVICE void store(const Moved& fragment) const {
        walk([&](int line, int column, u8* address, int inside) {
            fragment.vectors[line][column].template store<RAGGED>(address, inside);
        });
    }

    TILE_DEVICE PredicatedTileIterator& operator++() {
        constexpr Levels SHAPE = MAP.shape, COUNT = MAP.count;
        constexpr int GROUP_ROWS = SHAPE.row * COUNT.row;
        advance(params.advance_row, SHAPE.row);
        if (++steps % COUNT.row) return *this;
        advance(params.advance_group, (SHAPE.group - 1) * GROUP_ROWS);
        if (steps % (COUNT.row * COUNT.group)) return *this;
        advance(params.advance_cluster, COUNT.group * SHAPE.group * GROUP_ROWS);
        if (steps % (COUNT.row * COUNT.group * COUNT.cluster)) return *this;
        advance(params.advance_tile, SHAPE.group * SHAPE.row * SHAPE.cluster * SHAPE.tile);
        return *this;
    }

    TILE_DEVICE PredicatedTileIterator operator+(int count) const {
        PredicatedTileIterator moved = *this;
        // A constant trip count, so that this unrolls before `count` is known.
        TILE_UNROLL for (int step = 1; step < MAP.count.tile; ++step) {
            if (step <= count) ++moved;
        }
        return moved;
    }

private:
    TILE_DEVICE void advance(i64 bytes, int rows) {
        pointer += bytes;
        rows_left -= rows;
    }
};

}  // namespace tile
