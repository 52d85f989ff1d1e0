// Loops over a run of places in memory, for values that each thread finds by itself.
#pragma once
#include "math/basic.h"
#include "vector.h"

namespace tile {

// How many of the ascending elements at the places from `start` to `end` are below `limit`.
TILE_DEVICE i64 count_below(const i64* elements, i64 stride, u32 start, u32 end, i64 limit) {
    u32 low = start;
    while (low < end) {
        const u32 middle = (low + end) / 2;
        if (elements[middle * stride] < limit) low = middle + 1;
        else end = middle;
    }
    return low - start;
}

// The lines to be summed for one of a thread's rows. If there is an `order`, it names the line at each place.
template <class T>
struct LineRun {
    const T* lines;
    const i64* order;
    u32 place, end;
};

// Sums a step's runs, for the thread's columns from its `j0`th on, in vectors of `WIDTH`. The runs advance together, a
// few lines at a time, so that their loads overlap. `strides` are those of the lines, the order and the columns.
template <class Columns, int WIDTH, bool RAGGED, bool ORDERED, class Sum, class T, int ROWS, int COLUMNS>
TILE_DEVICE void sum_runs(Sum (&sums)[ROWS][COLUMNS], LineRun<T> (&runs)[ROWS], const i64 (&strides)[3], int j0, int columns_left) {
    constexpr int VECTORS = COLUMNS / WIDTH, LINES = ROWS * VECTORS > 4 ? 1 : ROWS * VECTORS > 2 ? 2 : 4;
    u32 longest = 0;
    TILE_UNROLL for (int i = 0; i < ROWS; ++i) longest = math::max(longest, runs[i].end - runs[i].place);
    TILE_UNROLL for (int n = 0; n < ROWS * COLUMNS; ++n) sums[n / COLUMNS][n % COLUMNS] = 0;
    _Pragma("unroll 1") for (u32 done = 0; done < longest; done += LINES) {
        i64 lines[ROWS * LINES];
        TILE_UNROLL for (int n = 0; n < ROWS * LINES; ++n) {
            const LineRun<T>& run = runs[n / LINES];
            const u32 place = run.place + done + n % LINES;
            lines[n] = place >= run.end ? -1 : i64(ORDERED ? u32(run.order[place * strides[1]]) : place);
        }
        Vector<T, WIDTH> vectors[ROWS * LINES][VECTORS] = {};
        TILE_UNROLL for (int n = 0; n < ROWS * LINES * VECTORS; ++n) {
            const i64 line = lines[n / VECTORS];
            const int column = Columns::offset(j0 + n % VECTORS * WIDTH);
            const T* first = runs[n / VECTORS / LINES].lines + (line < 0 ? 0 : line) * strides[0] + column * strides[2];
            vectors[n / VECTORS][n % VECTORS].template load<RAGGED>(first, line < 0 ? 0 : columns_left - column);
        }
        TILE_UNROLL for (int n = 0; n < ROWS * LINES * COLUMNS; ++n) {
            Sum& sum = sums[n / COLUMNS / LINES][n % COLUMNS];
            sum = math::sum(sum, convert<Sum>(vectors[n / COLUMNS][n % COLUMNS / WIDTH].get(n % WIDTH)));
        }
    }
}

}  // namespace tile
