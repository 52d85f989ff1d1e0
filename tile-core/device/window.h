// An operand that is computed in registers. A stage holds a *window* of each tensor that it is computed from.
#pragma once
#include "formula.h"
#include "shared_tile.h"

namespace tile {

// A point of a formula. If `SHARES`, four lanes divide each eight of K, so that `own_depth` is below 8.
template <class Block, bool SHARES>
struct StagedPoint {
    static constexpr bool SHARES_EIGHTS = SHARES;
    const Block& block;
    i64 line, depth;
    bool is_inside;
    // Where the stage's windows start. The point's place among them is the thread's own, plus a constant.
    u32 stage, own_line, own_depth;
    int lines_on, depth_on;
};

// Where a stage starts in an operand, and where that ends: along its lines, and along K.
struct WindowPlace {
    u32 first[2], end[2];
};

// What a thread needs to compute its pairs of one stage.
template <class Block, bool SHARES>
struct StagedPairs {
    const Block& block;
    const WindowPlace place;
    const u32 stage, own_line, own_depth;

    // The point that is so far from the thread's first.
    TILE_DEVICE StagedPoint<Block, SHARES> point(int lines_on, int depth_on) const {
        const u32 line = place.first[0] + own_line + lines_on, depth = place.first[1] | (depth_on & ~1) | own_depth | (depth_on & 1);
        return {block, smaller(line, place.end[0] - 1), depth, line < place.end[0] && depth < place.end[1], stage, own_line, own_depth, lines_on, depth_on};
    }

    // The pair that starts at such a point. If it `MASKS`, it has zeros past the end of K.
    template <bool MASKS, class Formulas>
    TILE_DEVICE u32 compute(const Formulas& formulas, int part, int lines_on, int depth_on) const {
        const u32 pair = formulas.pair(part, point(lines_on, depth_on), point(lines_on, depth_on + 1));
        return MASKS ? pair_inside(pair, i32(place.end[1] - place.first[1] - own_depth) - depth_on) : pair;
    }

    // What that pair adds to its row's `n`th sum.
    template <bool MASKS, class Formulas>
    TILE_DEVICE f32 terms(const Formulas& formulas, int n, int lines_on, int depth_on) const {
        const auto term = [&](auto at) {
            // Every lane computes it, since a formula may shuffle.
            const f32 value = formulas.term(n, at);
            return !MASKS || at.is_inside ? value : 0;
        };
        return term(point(lines_on, depth_on)) + term(point(lines_on, depth_on + 1));
    }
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
        if constexpr (Tile::K_MAJOR && DEPTH_RUN >= 8 && Point::SHARES_EIGHTS) {
            return load<T, Tile::CHUNK / SIZE>(at, 0, byte).get(byte % Tile::CHUNK / SIZE);
        } else if constexpr (Tile::K_MAJOR && DEPTH_RUN > 1 && SIZE == 1 && Point::SHARES_EIGHTS) {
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

// A window's tensor in global memory, which can be read in vectors of `WIDTH`.
template <class Window_, int WIDTH_>
struct WindowSource {
    using Window = Window_;
    static constexpr int WIDTH = WIDTH_;
    const typename Window::Element* start;
    i64 line_stride, depth_stride;
};

// How `THREADS` divide the vectors of one stage's window, each taking one in each pass.
template <class Source, int THREADS>
struct WindowPieces {
    using Window = typename Source::Window;
    using T = typename Window::Element;
    using Tile = typename Window::Tile;
    using Piece = Vector<T, Source::WIDTH>;
    static constexpr int ACROSS = Tile::BYTES / Tile::LINES / sizeof(Piece), PIECES = Tile::LINES * ACROSS;
    static constexpr int PASSES = (PIECES + THREADS - 1) / THREADS;

    // The window's first element, and how far the tensor goes on from it along the inner dimension and the outer.
    const T* start;
    i64 inner_stride, outer_stride;
    i32 inner_left, outer_left;

    TILE_DEVICE WindowPieces(const Source& source, const WindowPlace& place) {
        const u32 line = place.first[0] / Window::LINE_RUN, depth = place.first[1] / Window::DEPTH_RUN;
        const i32 lines_left = (place.end[0] - 1) / Window::LINE_RUN + 1 - line, depth_left = (place.end[1] - 1) / Window::DEPTH_RUN + 1 - depth;
        start = source.start + line * source.line_stride + depth * source.depth_stride;
        inner_stride = Tile::K_MAJOR ? source.depth_stride : source.line_stride, inner_left = Tile::K_MAJOR ? depth_left : lines_left;
        outer_stride = Tile::K_MAJOR ? source.line_stride : source.depth_stride, outer_left = Tile::K_MAJOR ? lines_left : depth_left;
    }

    // Where a piece is read, and how many of its bytes are inside the tensor.
    TILE_DEVICE const T* from(int pass) const { return start + outer(pass) * outer_stride + inner(pass) * inner_stride; }
    TILE_DEVICE int bytes(int pass) const {
        const int left = inner_left - inner(pass);
        return outer(pass) < smaller(outer_left, Tile::LINES) && left > 0 ? smaller(left, Source::WIDTH) * sizeof(T) : 0;
    }

    // Whether the window has a piece for this thread, and where that goes in a stage.
    TILE_DEVICE static bool has(int pass) { return PIECES % THREADS == 0 || piece(pass) < PIECES; }
    TILE_DEVICE static u32 to(int pass) { return Window::OFFSET + Tile::offset(outer(pass), inner(pass) * sizeof(T)); }

private:
    TILE_DEVICE static u32 piece(int pass) { return pass * THREADS + thread_index() % THREADS; }
    TILE_DEVICE static int outer(int pass) { return piece(pass) / ACROSS; }
    TILE_DEVICE static int inner(int pass) { return piece(pass) % ACROSS * Source::WIDTH; }
};

// A piece that waits in registers on its way to a stage. What lies outside the tensor becomes zeros.
template <class T, int WIDTH>
struct HeldPiece {
    Vector<T, WIDTH> held;

    TILE_DEVICE void start(u32, const void* from, int bytes) {
        held = {};
        held.template load<true>(from, bytes / int(sizeof(T)));
    }

    TILE_DEVICE void finish(u32 to) const { held.template store<false>(shared_memory() + to, WIDTH); }
};

}  // namespace tile
