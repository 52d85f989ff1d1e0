// The main loop for `mma.sync` and MFMA: every warp both copies operands into a ring of stages and multiplies them.
//
// It speaks of the instruction's operands, A and B. A is the left operand unless `Config::SWAPPED`, and only A can be
// sparse. `Config::Vendor` multiplies a *unit*, `UNIT` positions of each, over a *slice* of K: 16 bytes of A a lane.
#pragma once
#include "math/basic.h"
#include "mainloop/grid.h"
#include "mainloop/multistage_operand.h"

namespace tile {

// One operand's share of a tile: `PARTS` matrices, each `EXTENT` positions that `WARPS` warps divide.
template <int PARTS_, int EXTENT_, int WARPS_>
struct Side {
    static constexpr int PARTS = PARTS_, EXTENT = EXTENT_, WARPS = WARPS_, WARP_EXTENT = EXTENT / WARPS;
};

// The `Block` that the epilogue runs in. Its exchanges reuse the stages, which are idle by then.
template <class Config, class Arguments, class Grid>
struct Multistage : Grid {
    using Grid::lane;
    using Grid::warp;
    using Vendor = typename Config::Vendor;
    using A = typename Config::A;
    using B = typename Config::B;
    static constexpr int A_UNITS = A::WARP_EXTENT / Vendor::UNIT, B_UNITS = B::WARP_EXTENT / Vendor::UNIT;
    static constexpr int STAGES = Config::STAGES, SLICES = Config::SLICES;

    template <class Sum>
    struct Sums {
        mutable Sum units[A::PARTS * A_UNITS][B::PARTS * B_UNITS][Vendor::A_SUMS * Vendor::B_SUMS];

        TILE_DEVICE Sum& at(int accumulator, int i, int j) const {
            const int a = Config::SWAPPED ? j : i, b = Config::SWAPPED ? i : j;
            auto& row = units[accumulator % A::PARTS * A_UNITS + a / Vendor::A_SUMS];
            return row[accumulator % B::PARTS * B_UNITS + b / Vendor::B_SUMS]
                      [Vendor::place(a % Vendor::A_SUMS, b % Vendor::B_SUMS)];
        }
    };
    using Product = Sums<typename Config::Total>;

    // A warp's operands for one slice.
    struct Slice {
        Registers<4> a[A::PARTS * A_UNITS];
        Registers<Config::SPARSE ? 8 : 4> b[B::PARTS * B_UNITS];
        u32 metadata[A::PARTS * A_UNITS];
    };

    const Arguments& args;

    TILE_DEVICE Product multiply() const {
        Product product{};
        Config::accumulate_each(args, *this, product);
        if constexpr (Config::EXCHANGES) sync_block();
        return product;
    }

    // Adds one product. The loaders are A's, B's, and that of A's metadata if it is sparse. They start at `skipped`.
    template <class... Loaders>
    TILE_DEVICE void accumulate(Product& product, i64 skipped, i64 depth, Loaders... loaders) const {
        // With two stages a copy must land within the step that starts it.
        constexpr int SHARES = Vendor::SPREADS_COPIES && STAGES > 2 && SLICES > 1 ? SLICES - 1 : 1;
        u32 written = 0, read = 0;
        sync_block();
        _Pragma("unroll 1") for (int ahead = 0; ahead < STAGES - 1; ++ahead, advance(written)) {
            // A stage beyond K is never multiplied, and a copy of nothing takes as long as any.
            if (ahead * Config::DEPTH < depth) {
                (loaders.start(written, inside(depth - ahead * Config::DEPTH), 0, 1), ...);
                (loaders.finish(written), ...);
            }
            Vendor::commit();
        }
        await_stage();

        // Each slice is loaded while the one before it is multiplied, across the barrier between stages too.
        Slice current = load(read, skipped, 0, loaders...);
        _Pragma("unroll 1") for (i64 left = depth; left > 0; left -= Config::DEPTH) {
            const int fetched = inside(left - (STAGES - 1) * Config::DEPTH);
            const auto multiply_stage = [&](auto& sums) __attribute__((always_inline)) {
                TILE_UNROLL for (int slice = 0; slice < SLICES; ++slice) {
                    if (slice < SHARES) (loaders.start(written, fetched, slice, SHARES), ...);
                    if (slice == SLICES - 1) {
                        (loaders.finish(written), ...);
                        Vendor::commit();
                        await_stage();
                        advance(written), advance(read);
                    }
                    const i64 first = skipped + depth - left + (slice + 1) / SLICES * Config::DEPTH;
                    const Slice next = load(read, first, (slice + 1) % SLICES, loaders...);
                    multiply(sums, current);
                    current = next;
                }
            };
            if constexpr (Config::SCALED) {
                const typename Config::Scales scales(args, *this, skipped + depth - left);
                Sums<typename Vendor::Sum> sums{};
                multiply_stage(sums);
                add_scaled(product, sums, scales);
            } else {
                multiply_stage(product);
            }
        }
        Vendor::template wait<0>();
    }

    TILE_DEVICE static int inside(i64 depth) { return depth < 0 ? 0 : int(smaller<i64>(depth, Config::DEPTH)); }
    TILE_DEVICE static void advance(u32& stage) {
        stage = stage == (STAGES - 1) * Config::STAGE_BYTES ? 0 : stage + Config::STAGE_BYTES;
    }

    TILE_DEVICE static void await_stage() {
        Vendor::template wait<STAGES - 2>();
        sync_block();
    }

    // A slice of the stage that starts at `depth` along K.
    template <class OfA, class OfB, class... OfMetadata>
    TILE_DEVICE Slice load(u32 stage, i64 depth, int slice, const OfA& a, const OfB& b, const OfMetadata&...) const {
        const u32 first_a = warp % A::WARPS * A::WARP_EXTENT, first_b = warp / A::WARPS * B::WARP_EXTENT;
        Slice loaded;
        if constexpr (OfA::COMPUTED) a.template compute<true, A_UNITS>(loaded.a, stage, depth, first_a, slice);
        else load_side<OfA, true, A_UNITS>(loaded.a, stage, first_a, slice);
        if constexpr (OfB::COMPUTED) b.template compute<false, B_UNITS>(loaded.b, stage, depth, first_b, slice);
        else load_side<OfB, false, B_UNITS>(loaded.b, stage, first_b, slice);
        TILE_UNROLL for (int n = 0; n < A::PARTS * A_UNITS; ++n) {
            const u32 row = n / A_UNITS * A::EXTENT + first_a + n % A_UNITS * Vendor::UNIT;
            loaded.metadata[n] = (load_metadata<OfMetadata>(stage, row, slice) | ... | 0);
        }
        return loaded;
    }

    template <class Of, bool IS_A, int UNITS, int WORDS>
    TILE_DEVICE void load_side(Registers<WORDS>* units, u32 stage, u32 first, int slice) const {
        using Tile = typename Of::Tile;
        TILE_UNROLL for (int n = 0; n < Of::PARTS * UNITS; ++n) {
            const u32 tile = stage + Of::BASE + n / UNITS * Tile::BYTES,
                      depth = slice * Tile::DEPTH * Tile::SIZE / SLICES;
            Vendor::template load<Tile, IS_A>(units[n], tile, lane, first, n % UNITS * Vendor::UNIT, depth);
        }
    }

    template <class Of>
    TILE_DEVICE u32 load_metadata(u32 stage, u32 row, int slice) const {
        constexpr int STRIDE = Of::Tile::DEPTH;
        const u8* rows = shared_memory() + stage + Of::BASE + row * STRIDE + slice * STRIDE / SLICES;
        return valid_metadata(Vendor::template load_metadata<Config::ELEMENT_BYTES, STRIDE>(rows, lane));
    }

    template <class Sum, class Scales>
    TILE_DEVICE static void add_scaled(Product& product, const Sums<Sum>& sums, const Scales& scales) {
        constexpr int OF_A = A_UNITS * Vendor::A_SUMS, OF_B = B_UNITS * Vendor::B_SUMS;
        TILE_UNROLL for (int n = 0; n < A::PARTS * B::PARTS * OF_A * OF_B; ++n) {
            const int part = n / OF_B / OF_A, a = n / OF_B % OF_A, b = n % OF_B;
            const int i = Config::SWAPPED ? b : a, j = Config::SWAPPED ? a : b;
            product.at(part, i, j) = math::mul_add(f32(sums.at(part, i, j)), scales.at(part, i, j), product.at(part, i, j));
        }
    }

    template <class Sum>
    TILE_DEVICE static void multiply(Sums<Sum>& product, const Slice& slice) {
        constexpr int DOWN = A::PARTS * A_UNITS, ACROSS = B::PARTS * B_UNITS;
        TILE_UNROLL for (int a = 0; a < DOWN; ++a) {
            TILE_UNROLL for (int b = 0; b < ACROSS; ++b) {
                Vendor::template multiply<Config::ELEMENT_BYTES>(product.units[a][b], slice.a[a], slice.b[b],
                                                                 slice.metadata[a]);
            }
        }
    }
};

}  // namespace tile
