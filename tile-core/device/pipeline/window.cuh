// How the windows of an operand that Hopper's consumers compute get to a stage.
#pragma once
#include "pipeline/operand.cuh"
#include "window.h"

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

// A window that one warp copies, a batch of pieces at a time.
template <class Source>
struct WarpCopy : WindowPieces<Source, 32> {
    using Pieces = WindowPieces<Source, 32>;
    static constexpr int BATCH_WORDS = 8, BATCH = smaller<int>(Pieces::PASSES, BATCH_WORDS / ((sizeof(typename Pieces::Piece) + 3) / 4));
    HeldPiece<typename Pieces::T, Source::WIDTH> pieces[BATCH];

    TILE_DEVICE WarpCopy(const Source& source, const WindowPlace& place) : Pieces(source, place) {}

    TILE_DEVICE void prefetch() const {
        TILE_UNROLL for (int n = 0; n < BATCH; ++n) {
            if (this->bytes(n) > 0) prefetch_sector(this->from(n));
        }
    }

    // Starts the loads of a batch, which need no room in the ring.
    TILE_DEVICE void start(int first = 0) {
        TILE_UNROLL for (int n = 0; n < BATCH; ++n) pieces[n].start(0, this->from(first + n), this->bytes(first + n));
    }

    TILE_DEVICE void finish(u32 stage) {
        store(stage, 0);
        _Pragma("unroll 1") for (int first = BATCH; first < Pieces::PASSES; first += BATCH) start(first), store(stage, first);
    }

private:
    TILE_DEVICE void store(u32 stage, int first) const {
        TILE_UNROLL for (int n = 0; n < BATCH; ++n) {
            if (Pieces::has(first + n)) pieces[n].finish(stage + Pieces::to(first + n));
        }
    }
};

}  // namespace tile
