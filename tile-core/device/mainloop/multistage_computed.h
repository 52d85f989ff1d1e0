// An operand of the multistage main loop that each warp computes, straight into the registers that it multiplies.
#pragma once
#include "mainloop/multistage_operand.h"
#include "window.h"

namespace tile {

// One thread's share of the copies of a window.
template <class Config, class Source>
struct BlockCopy {
    using Pieces = WindowPieces<Source, Config::THREADS>;
    using T = typename Pieces::T;
    static constexpr int BYTES = sizeof(typename Pieces::Piece);
    const Source source;
    typename Either<(BYTES >= 4), HeldPiece<T, Source::WIDTH>, typename Config::Vendor::template Copy<sizeof(T), BYTES, true>>::Type copies[Pieces::PASSES];

    TILE_DEVICE BlockCopy(Source source) : source(source) {}

    TILE_DEVICE void start(u32 stage, const WindowPlace& place) {
        const Pieces pieces(source, place);
        TILE_UNROLL for (int n = 0; n < Pieces::PASSES; ++n) {
            if (Pieces::has(n)) copies[n].start(stage + Pieces::to(n), pieces.from(n), pieces.bytes(n));
        }
    }

    TILE_DEVICE void finish(u32 stage) {
        TILE_UNROLL for (int n = 0; n < Pieces::PASSES; ++n) {
            if (Pieces::has(n)) copies[n].finish(stage + Pieces::to(n));
        }
    }
};

// A `Loader` for `PARTS` operands whose windows start at `BASE` of each stage. If `RAGGED`, K may end within a stage.
template <class Config, class Formulas, int PARTS_, u32 BASE, bool RAGGED, class Block, class... Sources>
struct ComputedLoader : BlockCopy<Config, Sources>... {
    using Vendor = typename Config::Vendor;
    static constexpr int PARTS = PARTS_;
    static constexpr bool COMPUTED = true;
    const Formulas formulas;
    const Block& block;
    // That of the next stage to be copied. K ends where the block's part of it does.
    WindowPlace place;

    TILE_DEVICE ComputedLoader(Formulas formulas, const Block& block, WindowPlace place, Sources... sources)
        : BlockCopy<Config, Sources>(sources)..., formulas(formulas), block(block), place(place) {}

    TILE_DEVICE void start([[maybe_unused]] u32 stage, int, int share, int) {
        if (share == 0) (BlockCopy<Config, Sources>::start(stage + BASE, place), ...);
    }

    TILE_DEVICE void finish([[maybe_unused]] u32 stage) {
        (BlockCopy<Config, Sources>::finish(stage + BASE), ...);
        place.first[1] += Config::DEPTH;
    }

    // Computes a slice of the warp's units, which start at line `first` of the tile, from the stage that starts at `depth`.
    template <bool IS_A, int UNITS>
    TILE_DEVICE void compute(Registers<4>* units, u32 stage, u32 depth, u32 first, int slice) const {
        using At = typename Vendor::template Pair<IS_A>;
        const StagedPairs<Block, At::SHARES_EIGHTS> pairs{block, {{place.first[0], depth}, {place.end[0], place.end[1]}}, stage + BASE,
                                                          first + At::own_line(block.lane), At::own_depth(block.lane)};
        TILE_UNROLL for (int n = 0; n < 4 * PARTS * UNITS; ++n) {
            const int unit = n / 4, lines_on = unit % UNITS * Vendor::UNIT + At::lines_on(n % 4);
            const int depth_on = slice * Config::DEPTH / Config::SLICES + At::depth_on(n % 4);
            units[unit].word[n % 4] = pairs.template compute<RAGGED>(formulas, unit / UNITS, lines_on, depth_on);
        }
    }
};

}  // namespace tile
