// An operand of wgmma in shared memory: its tile, its ring of such tiles, and the TMA boxes that fill one.
#pragma once
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"

namespace tile {

// One operand's share of a stage: `PARTS` tensors side by side, each `EXTENT` positions of M or N by 128 bytes of K.
// TMA brings it in boxes of `BOX` positions. A sparse one has half the values, followed by 16 bytes of metadata a line.
template <int PARTS_, int EXTENT_, int BOX_, bool K_MAJOR_, bool SPARSE_, bool TRIMMED_>
struct OperandTile {
    static constexpr int PARTS = PARTS_, EXTENT = EXTENT_, BOX = BOX_;
    static constexpr bool K_MAJOR = K_MAJOR_, SPARSE = SPARSE_, TRIMMED = TRIMMED_, COMPUTED = false;
    static constexpr u32 LINE_BYTES = SPARSE ? 64 : 128, VALUE_BYTES = PARTS * EXTENT * LINE_BYTES;
    static constexpr u32 METADATA_BYTES = SPARSE ? PARTS * EXTENT * 16 : 0, BYTES = VALUE_BYTES + METADATA_BYTES;

    // The bytes of values that arrive for a tile with `lines` before the operand's end.
    TILE_DEVICE static u32 arriving(i32 lines) { return TRIMMED ? PARTS * (lines < 0 ? 0 : smaller(lines, EXTENT)) * LINE_BYTES : VALUE_BYTES; }

    // The descriptor of the tile at `address`.
    TILE_DEVICE static Descriptor descriptor(u32 address) {
        if constexpr (K_MAJOR) return wgmma_descriptor<LINE_BYTES>(address, 16, 8 * LINE_BYTES);
        else return wgmma_descriptor<2 * BOX>(address, BOX * 128, 8 * 2 * BOX);
    }

    // What to add to it for the positions from `first` on, from the `quarter`th quarter of the stage's depth on.
    TILE_DEVICE static constexpr u32 advance(int first, int quarter) {
        return (first * LINE_BYTES + quarter * (K_MAJOR ? LINE_BYTES / 4 : 16 * 2 * BOX)) / 16;
    }

    // The same for all positions at such a quarter, where several tiles follow each other along K.
    TILE_DEVICE static constexpr u32 advance_to(int quarter) { return quarter / 4 * BYTES / 16 + advance(0, quarter % 4); }
};

// K-major tiles that follow each other along K, read the other way round: their lines are K, and their K has `EXTENT` positions.
template <class Tile, int EXTENT_>
struct TurnedTile {
    static constexpr int PARTS = 1, EXTENT = EXTENT_;
    static constexpr u32 BYTES = 0;  // of its own

    TILE_DEVICE static Descriptor descriptor(u32 address) { return wgmma_descriptor<128>(address, Tile::BYTES, 8 * 128); }
    TILE_DEVICE static constexpr u32 advance_to(int quarter) { return quarter * 16 * 128 / 16; }
};

// A tensor with a second map, whose box has just the lines that its last one needs. TMA takes several times as long to
// fill a line with zeros as to load one, and what lies in the lines beyond only reaches padding.
template <class Tensor>
struct MappedTrimmed : Tensor {
    Tensor last;
};

// An operand whose lines are along K, in windows of `DEPTH` lines. Its `batch` is the start and the length of a range of K.
// The box of a short last stage starts before its window, so that zeros take the place of the next range's lines.
template <int DEPTH>
struct MappedWindows : MappedTensor<0> {
    TILE_DEVICE Corner<3> corner(i32 position, i32 depth, const u32* batch) const {
        return {{position, smaller(i32(batch[1]) - depth - DEPTH, 0), i32(batch[0]) + depth}};
    }
};

// The values of a 2:4 sparse tensor, and its rows as bytes, in which the metadata starts at `metadata_offset`.
template <class Tensor>
struct MappedSparse : Tensor {
    Tensor metadata;
    u32 metadata_offset;
};

// One operand's tiles, a stage each, `STRIDE` bytes apart from `OFFSET` in shared memory on. A `Pipeline` guards it,
// and may guard other rings of the same length too.
template <class Tile_, u32 OFFSET, u32 STRIDE = Tile_::BYTES>
struct OperandRing {
    using Tile = Tile_;

    TILE_DEVICE static u32 offset(u32 stage) { return OFFSET + stage * STRIDE; }
    TILE_DEVICE static u32 address(u32 stage) { return shared_address(shared_memory()) + offset(stage); }
};

// The narrowest box holds the metadata for 128 elements of K, which may be two stages of `depth`.
TILE_DEVICE bool brings_metadata(u32 stage, int depth) { return stage * depth % 128 == 0; }

// The lines of an operand that a tile takes, from `first` on, in a batch entry that ends at line `end`.
struct OperandLines {
    i32 first, end;
    const u32* batch;
};

// Calls `move(map, corner, offset)` for the boxes of stage `k` that fall to one of the `SHARERS` blocks that use them.
// A stage has `DEPTH` of K, and `parts` visits the tensors of the tile.
template <class Tile, int DEPTH, u32 SHARERS, class Parts, class Move>
TILE_DEVICE void for_own_boxes(Parts parts, u32 sharer, OperandLines lines, u32 k, Move move) {
    constexpr int BOXES = Tile::EXTENT / Tile::BOX;
    const i32 depth = k * DEPTH / (Tile::SPARSE ? 2 : 1);
    parts([&](int part, auto tensor) {
        const auto move_box = [&](i32 offset) {
            const i32 position = lines.first + offset, line = part * Tile::EXTENT + offset;
            const TensorMap* map = tensor.map_for(lines.batch);
            if constexpr (Tile::TRIMMED) {
                if (position >= lines.end) return;
                if (position + Tile::BOX > lines.end) map = tensor.last.map_for(lines.batch);
            }
            move(map, Tile::K_MAJOR ? tensor.corner(depth, position, lines.batch) : tensor.corner(position, depth, lines.batch),
                 line * Tile::LINE_BYTES);
            if constexpr (Tile::SPARSE) {
                const auto corner = tensor.corner(tensor.metadata_offset + depth / 4, position, lines.batch);
                if (brings_metadata(k, DEPTH)) move(tensor.metadata.map, corner, Tile::VALUE_BYTES + line * 16);
            }
        };
        TILE_UNROLL for (int box = 0; box < BOXES; box += BOXES % SHARERS ? 1 : SHARERS) {
            if constexpr (BOXES % SHARERS == 0) move_box((box + sharer) * Tile::BOX);
            // Boxes that cannot be shared out evenly go to each block in turn.
            else if ((part * BOXES + box + k) % SHARERS == sharer) move_box(box * Tile::BOX);
        }
    });
}

// The same for a stage of several panels, or for the windows of a computed operand, which each block loads for itself.
template <class Tile, int DEPTH, int PANELS, u32 SHARERS, class Parts, class Move>
TILE_DEVICE void for_stage_boxes(Parts parts, u32 sharer, OperandLines lines, u32 k, Move move) {
    if constexpr (Tile::COMPUTED) {
        parts([&](int, auto window) { window.for_boxes(lines, k * DEPTH, move); });
    } else {
        TILE_UNROLL for (int panel = 0; panel < PANELS; ++panel) {
            const auto in_panel = [&](const TensorMap* map, auto corner, u32 offset) { move(map, corner, panel * Tile::BYTES + offset); };
            for_own_boxes<Tile, DEPTH / PANELS, SHARERS>(parts, sharer, lines, k * PANELS + panel, in_panel);
        }
    }
}

}  // namespace tile
