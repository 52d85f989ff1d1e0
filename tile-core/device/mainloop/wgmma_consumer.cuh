// The warpgroups of the Hopper main loop that multiply, and that are the `Block` in which the epilogue runs.
//
// wgmma multiplies 64 positions of A by up to 256 of B. A is the left operand and B the right, unless `SWAPPED`.
#pragma once
#include "mainloop/wgmma_stages.cuh"

namespace tile {

template <bool SECOND, class First, class Second>
struct Either {
    using Type = First;
};
template <class First, class Second>
struct Either<true, First, Second> {
    using Type = Second;
};

// A thread's accumulators. Products that share an operand are parts of one wide B or of one tall A.
template <class Config>
struct Accumulators {
    using A = typename Either<Config::SWAPPED, typename Config::Left, typename Config::Right>::Type;
    using B = typename Either<Config::SWAPPED, typename Config::Right, typename Config::Left>::Type;
    static constexpr int PART_BANDS = A::EXTENT / (Config::PING_PONG ? 64 : 128), BANDS = A::PARTS * PART_BANDS;
    static constexpr int PART_REGISTERS = B::EXTENT / 2, REGISTERS = B::PARTS * PART_REGISTERS;
    typename Config::Accumulator value[BANDS][REGISTERS];

    // Where a band of 64 positions starts in A's tile, counted from the warpgroup's first.
    TILE_DEVICE static constexpr int first_of(int band) { return band / PART_BANDS * A::EXTENT + band % PART_BANDS * 64; }

    TILE_DEVICE auto at(int accumulator, int i, int j) const {
        const int a = Config::SWAPPED ? j : i, b = Config::SWAPPED ? i : j;
        const int band = accumulator % A::PARTS * PART_BANDS + a / 2;
        return value[band][accumulator % B::PARTS * PART_REGISTERS + b / 2 * 4 + a % 2 * 2 + b % 2];
    }
};

// A stage that is ready to be multiplied.
template <class Config>
struct FilledStage {
    using Product = Accumulators<Config>;
    using A = typename Product::A;
    static constexpr int STEPS = A::SPARSE ? 2 : 4;  // the instructions along K
    // With 16-bit values, two lanes of each four give an instruction its positions, so one word serves both.
    static constexpr int POSITION_WORDS = Config::DEPTH / 64;

    struct Positions {
        u32 word[Product::BANDS][2] = {};
    };

    u64 a, b;
    u32 emptied;
    const u8* warp_positions;
    u32 lane;

    // This lane's positions of a sparse A, from the first or the second `half` of what the stage holds.
    TILE_DEVICE Positions positions(int half) const {
        Positions loaded;
        TILE_UNROLL for (int band = 0; A::SPARSE && band < Product::BANDS; ++band) {
            const u8* row = warp_positions + (Product::first_of(band) + lane / 4) * 16;
            TILE_UNROLL for (int n = 0; n < POSITION_WORDS; ++n) {
                const u16* halves = reinterpret_cast<const u16*>(row) + half * 4 + lane % 4;
                const u32 word = POSITION_WORDS == 1 ? halves[0] | u32(halves[64]) << 16
                                                     : reinterpret_cast<const u32*>(row)[lane % 2 * 32 + n * 2 + lane / 2 % 2];
                // Beyond the tensor TMA gives zeros, which would place both values of a group first.
                loaded.word[band][n] = word | (~word >> 1 & 0x44444444);
            }
        }
        return loaded;
    }

    // Issues the `step`th instruction along K, for a band of A and the positions of B from `first` on.
    template <class Sums>
    TILE_DEVICE void issue(Sums& sums, bool starts, int band, int first, int step, const Positions& positions) const {
        const u64 from_a = a + A::advance(Product::first_of(band), step * 4 / STEPS);
        const u64 from_b = b + Product::B::advance(first, step * 4 / STEPS);
        const u32 word = positions.word[band][POSITION_WORDS == 2 ? step % 2 : 0];
        if (starts) Config::start(sums, from_a, from_b, word);
        else if (A::SPARSE && POSITION_WORDS == 1 && step == 1) Config::template accumulate<1>(sums, from_a, from_b, word);
        else Config::template accumulate<0>(sums, from_a, from_b, word);
    }
};

template <class Config, class Arguments>
struct Consumer {
    using Place = ClusterPlace<Config>;
    using Product = Accumulators<Config>;
    using A = typename Product::A;
    using B = typename Product::B;
    using Filled = FilledStage<Config>;
    using Positions = typename Filled::Positions;
    static constexpr bool PING_PONG = Config::PING_PONG, SWAPPED = Config::SWAPPED;
    static constexpr int STEPS = Filled::STEPS;

    const Arguments& args;
    const u32 consumer_warp;  // among the eight of both consumers
    const u32 lane = thread_index() % 32, warp = PING_PONG ? consumer_warp % 4 : consumer_warp, rank = Place::column();
    u32 next_item = Place::first_item() + (PING_PONG ? consumer() * Place::item_step() : 0);
    u32 tile = 0;
    // The first consumer starts without waiting, since a fresh barrier lets a wait for odd parity through.
    u32 turn_parity = consumer() ^ 1;
    Stage<Config> stage;
    Work<Config> work;

    TILE_DEVICE u32 consumer() const { return consumer_warp / 4; }

    TILE_DEVICE bool next_work() {
        const u32 number = next_item;
        next_item += (PING_PONG ? 2 : 1) * Place::item_step();
        tile = 0;
        return work.find(args, number);
    }

    TILE_DEVICE bool next_tile() { return ++tile < Config::run(args); }
    TILE_DEVICE u32 batch(int dimension) const { return work.item.batch[dimension]; }
    TILE_DEVICE u32 row_part() const { return work.row_part(); }
    TILE_DEVICE u32 column_part() const { return work.column_part(); }
    TILE_DEVICE u32 depth_part() const { return work.depth_part(); }
    TILE_DEVICE i64 row() const { return work.row(); }
    TILE_DEVICE i64 column() const { return own_column() - (Config::SHARES_ROWS ? i32(rank) * Config::Right::EXTENT : 0); }
    TILE_DEVICE i32 own_column() const { return work.column(Config::run(args), tile); }

    // Where this warpgroup's positions of A start in the tile, and this warp's first row and column in the domain.
    TILE_DEVICE i32 warpgroup_offset() const { return warp / 4 * Product::PART_BANDS * 64; }
    TILE_DEVICE i32 warp_offset() const { return warpgroup_offset() + warp % 4 * 16; }
    TILE_DEVICE i32 warp_row() const { return work.row() + (SWAPPED ? 0 : warp_offset()); }
    TILE_DEVICE i32 warp_column() const { return own_column() + (SWAPPED ? warp_offset() : 0); }

    TILE_DEVICE void sync_warpgroup() const { sync_threads(1 + consumer(), 128); }
    TILE_DEVICE void sync() const { PING_PONG ? sync_warpgroup() : sync_threads(3, 256); }
    TILE_DEVICE u8* staging_area() const { return shared_memory() + stage.END; }
    TILE_DEVICE u32 exchange_barriers() const { return stage.exchanged(PING_PONG ? consumer() : 0); }
    TILE_DEVICE u8* exchange_area() const {
        return staging_area() + Config::STAGING_BYTES + (PING_PONG ? consumer() * Config::EXCHANGE_BYTES : 0);
    }

    TILE_DEVICE Product multiply() {
        const u32 depth_tiles = args.depth_tiles;
        const bool paired = PING_PONG && is_paired();
        if (paired && consumer() == 1) stage.skip(depth_tiles);
        if constexpr (PING_PONG) {
            mbarrier_wait(stage.turn(consumer()), turn_parity);
            if (paired) turn_parity ^= 1;
        }
        Product product;
        if constexpr (Config::PROMOTES) sum_in_registers(product, depth_tiles, paired);
        else sum_in_tensor_cores(product, depth_tiles, paired);
        if (paired && consumer() == 0) stage.skip(depth_tiles);
        return product;
    }

    // Whether the other consumer's tiles lie between this one's. Only a block's last item can be alone, and that only
    // matters if it has several tiles.
    TILE_DEVICE bool is_paired() const {
        return !Config::WALKS || consumer() == 1 || Work<Config>(work).find(args, next_item - Place::item_step());
    }

    // One stage's instructions run while the next stage's are issued.
    TILE_DEVICE void sum_in_tensor_cores(Product& product, u32 depth_tiles, bool paired) {
        u32 previous;
        const auto issue = [&](const Filled& filled, const Positions& positions, bool first) {
            wgmma_fence();
            TILE_UNROLL for (int step = 0; step < STEPS; ++step) {
                TILE_UNROLL for (int band = 0; band < Product::BANDS; ++band) {
                    filled.issue(product.value[band], first && step == 0, band, 0, step, positions);
                }
            }
            wgmma_commit();
            if (!first) wgmma_wait<1>(), release(previous);
            previous = filled.emptied;
        };
        // Sparse stages go in pairs, which take their positions from different registers and may share one box of them.
        constexpr u32 TOGETHER = A::SPARSE ? 2 : 1;
        const auto sum_stages = [&](u32 k, bool first) {
            const bool ends_turn = paired && k + TOGETHER == depth_tiles;
            const Filled even = take_stage(ends_turn && !A::SPARSE);
            issue(even, even.positions(0), first);
            if constexpr (A::SPARSE && Config::DEPTH == 64) {
                const Positions later = even.positions(1);
                issue(take_stage(ends_turn), later, false);
            } else if constexpr (A::SPARSE) {
                const Filled odd = take_stage(ends_turn);
                issue(odd, odd.positions(0), false);
            }
        };
        sum_stages(0, true);
        _Pragma("unroll 1") for (u32 k = TOGETHER; k < depth_tiles; k += TOGETHER) sum_stages(k, false);
        wgmma_wait<0>();
        release(previous);
        TILE_UNROLL for (auto& band : product.value) {
            TILE_UNROLL for (auto& value : band) wgmma_settle(value);
        }
    }

    // Tensor cores keep few bits when they sum FP8 products, so each stage starts afresh and is added in f32. The other
    // consumer keeps them busy meanwhile.
    TILE_DEVICE void sum_in_registers(Product& product, u32 depth_tiles, bool paired) {
        constexpr int SLICE = Config::INSTRUCTION_WIDTH / 2;
        product = {};
        _Pragma("unroll 1") for (u32 k = 0; k < depth_tiles; ++k) {
            const Filled filled = take_stage(paired && k + 1 == depth_tiles);
            const Positions positions = filled.positions(0);
            TILE_UNROLL for (int band = 0; band < Product::BANDS; ++band) {
                TILE_UNROLL for (int first = 0; first < Product::REGISTERS; first += SLICE) {
                    f32 partial[SLICE];
                    wgmma_fence();
                    TILE_UNROLL for (int step = 0; step < STEPS; ++step) {
                        filled.issue(partial, step == 0, band, 2 * first, step, positions);
                    }
                    wgmma_commit();
                    wgmma_wait<0>();
                    if (band + 1 == Product::BANDS && first + SLICE == Product::REGISTERS) release(filled.emptied);
                    TILE_UNROLL for (auto& value : partial) wgmma_settle(value);
                    TILE_UNROLL for (int n = 0; n < SLICE; ++n) product.value[band][first + n] += partial[n];
                }
            }
        }
    }

    TILE_DEVICE Filled take_stage(bool ends_turn) {
        mbarrier_wait(stage.filled(), stage.parity);
        if (ends_turn && lane == 0) mbarrier_arrive(stage.turn(consumer() ^ 1));
        const u32 a = SWAPPED ? stage.right() : stage.left(), b = SWAPPED ? stage.left() : stage.right();
        const u8* positions = shared_memory() + (a - stage.base()) + A::VALUE_BYTES + warp_offset() * 16;
        const Filled filled{A::descriptor(a + warpgroup_offset() * A::LINE_BYTES), B::descriptor(b), stage.emptied(), positions, lane};
        stage.advance();
        return filled;
    }

    // Tells each block that fills a stage that this warp is done with it.
    TILE_DEVICE void release(u32 emptied) const {
        if constexpr (Place::BLOCKS == 1) {
            if (lane == 0) mbarrier_arrive(emptied);
        } else if ((Place::same_row() | Place::same_column()) >> lane & 1) {
            mbarrier_arrive_remote(remote_address(emptied, lane));
        }
    }
};

}  // namespace tile
