// An operand of wgmma that consumers compute in registers. A stage holds a *window* of each tensor that it is computed from.
#pragma once
#include "formula.h"
#include "pipeline/operand.cuh"
#include "shared_tile.h"

namespace tile {

// `PARTS` operands side by side, each of `EXTENT` lines, of which a thread holds `CHUNK` of K at a time. If `RAGGED`, K
// may end within a stage. Like any tile's, its bytes are counted for each panel of a stage.
template <class Formulas_, int PARTS_, int EXTENT_, int CHUNK_, bool RAGGED_, u32 BYTES_, u32 ARRIVING>
struct ComputedTile {
    using Formulas = Formulas_;
    static constexpr int PARTS = PARTS_, EXTENT = EXTENT_, CHUNK = CHUNK_;
    static constexpr bool COMPUTED = true, SPARSE = false, RAGGED = RAGGED_;
    static constexpr u32 BYTES = BYTES_, METADATA_BYTES = 0;

    TILE_DEVICE static u32 arriving(i32) { return ARRIVING; }
};

// A tensor of which each element serves `LINE_RUN` lines by `DEPTH_RUN` of K. It lies as `Tile` says, from `OFFSET` on.
template <class T, class Tile_, u32 LINE_RUN_, u32 DEPTH_RUN_, u32 OFFSET_>
struct Window {
    using Element = T;
    using Tile = Tile_;
    static constexpr u32 LINE_RUN = LINE_RUN_, DEPTH_RUN = DEPTH_RUN_, OFFSET = OFFSET_, SIZE = sizeof(T);

    // The element for a `StagedPoint`. It is cut from the widest load that the thread's next points will make too.
    template <class Point>
    TILE_DEVICE static T read(const Point& at) {
        const u32 byte = at.depth_on / DEPTH_RUN * SIZE, own_byte = at.own_depth / DEPTH_RUN * SIZE;
        if constexpr (Tile::K_MAJOR && DEPTH_RUN >= 8) {
            return load<T, Tile::CHUNK / SIZE>(at, 0, byte).get(byte % Tile::CHUNK / SIZE);
        } else if constexpr (Tile::K_MAJOR && DEPTH_RUN > 1 && SIZE == 1) {
            return bit_cast<T>(u8(byte_of(load<u32, 4>(at, 0, byte).words[byte % 16 / 4], byte % 4 + own_byte)));
        } else if constexpr (Tile::K_MAJOR && DEPTH_RUN == 1) {
            return load<T, 2>(at, own_byte, byte).get(byte / SIZE % 2);
        } else {
            return load<T, 1>(at, own_byte, byte).get(0);
        }
    }

private:
    template <class E, int WIDTH, class Point>
    TILE_DEVICE static Vector<E, WIDTH> load(const Point& at, u32 own_byte, u32 byte) {
        const u32 own = at.stage + Tile::at(at.own_line / LINE_RUN, own_byte);
        const u32 by = Tile::at(at.lines_on / LINE_RUN, byte / sizeof(Vector<E, WIDTH>) * sizeof(Vector<E, WIDTH>));
        return *reinterpret_cast<const Vector<E, WIDTH>*>(shared_memory() + OFFSET + Tile::moved(own, by));
    }
};

// A window that TMA fills, a box for each of its panels.
template <class Window, class Tensor>
struct MappedWindow : Tensor {
    template <class Move>
    TILE_DEVICE void for_boxes(OperandLines lines, u32 first_depth, Move move) const {
        using Tile = typename Window::Tile;
        const i32 line = u32(lines.first) / Window::LINE_RUN, depth = first_depth / Window::DEPTH_RUN;
        TILE_UNROLL for (int panel = 0; panel < Tile::PANELS; ++panel) {
            const i32 on = panel * Tile::PANEL / Tile::SIZE;
            move(this->map, Tile::K_MAJOR ? this->corner(depth + on, line, lines.batch) : this->corner(line + on, depth, lines.batch),
                 Window::OFFSET + panel * Tile::LINES * Tile::PANEL);
        }
    }
};

// Where a stage starts in an operand, and where that ends: along its lines, and along K.
struct WindowPlace {
    u32 first[2], end[2];
};

// A warp's copy of a window, in vectors of `WIDTH`. What lies outside the tensor becomes zeros.
template <class Window, int WIDTH>
struct WindowCopy {
    using T = typename Window::Element;
    using Tile = typename Window::Tile;
    using Piece = Vector<T, WIDTH>;
    static constexpr int BATCH_WORDS = 8, ACROSS = Tile::BYTES / Tile::LINES / sizeof(Piece), PIECES = Tile::LINES * ACROSS;
    static constexpr int PASSES = (PIECES + 31) / 32, BATCH = smaller<int>(PASSES, BATCH_WORDS / ((sizeof(Piece) + 3) / 4));

    // The window's first element, and how far the tensor goes on from it along the inner dimension and the outer.
    const T* start;
    i64 inner_stride, outer_stride;
    i32 inner_left, outer_left;
    Piece held[BATCH];

    TILE_DEVICE WindowCopy(const WindowPlace& place, const T* tensor, i64 line_stride, i64 depth_stride) {
        const u32 line = place.first[0] / Window::LINE_RUN, depth = place.first[1] / Window::DEPTH_RUN;
        const i32 lines_left = (place.end[0] - 1) / Window::LINE_RUN + 1 - line, depth_left = (place.end[1] - 1) / Window::DEPTH_RUN + 1 - depth;
        start = tensor + line * line_stride + depth * depth_stride;
        inner_stride = Tile::K_MAJOR ? depth_stride : line_stride, outer_stride = Tile::K_MAJOR ? line_stride : depth_stride;
        inner_left = Tile::K_MAJOR ? depth_left : lines_left, outer_left = Tile::K_MAJOR ? lines_left : depth_left;
    }

    TILE_DEVICE void prefetch() const {
        TILE_UNROLL for (int n = 0; n < BATCH; ++n) {
            if (inside(n) > 0) prefetch_sector(source(n));
        }
    }

    // The first loads need no room in the ring.
    TILE_DEVICE void begin() { load(0); }

    TILE_DEVICE void finish(u32 stage) {
        store(stage, 0);
        _Pragma("unroll 1") for (int pass = BATCH; pass < PASSES; pass += BATCH) load(pass), store(stage, pass);
    }

private:
    TILE_DEVICE static u32 piece(int pass) { return pass * 32 + thread_index() % 32; }
    TILE_DEVICE static int outer(int pass) { return piece(pass) / ACROSS; }
    TILE_DEVICE static int inner(int pass) { return piece(pass) % ACROSS * WIDTH; }
    TILE_DEVICE const T* source(int pass) const { return start + outer(pass) * outer_stride + inner(pass) * inner_stride; }
    TILE_DEVICE int inside(int pass) const { return outer(pass) < smaller(outer_left, Tile::LINES) ? inner_left - inner(pass) : 0; }

    TILE_DEVICE void load(int first) {
        TILE_UNROLL for (int n = 0; n < BATCH; ++n) {
            held[n] = {};
            held[n].template load<true>(source(first + n), inside(first + n));
        }
    }

    TILE_DEVICE void store(u32 stage, int first) const {
        TILE_UNROLL for (int n = 0; n < BATCH; ++n) {
            const u32 offset = Tile::offset(outer(first + n), inner(first + n) * sizeof(T));
            if (piece(first + n) < PIECES) held[n].template store<false>(shared_memory() + stage + Window::OFFSET + offset, WIDTH);
        }
    }
};

}  // namespace tile
