// The warpgroups of the Hopper main loop that multiply, and that are the `Block` in which the epilogue runs.
#pragma once
#include "mainloop/wgmma_layout.cuh"
#include "math/basic.h"
#include "mma/wgmma_scales.cuh"

namespace tile {

template <class Config, class Consumer, bool HELPS = false>
struct ComputingStages;

template <class Config, class Arguments>
struct Consumer {
    using Place = ClusterPlace<Config>;
    using Shared = SharedLayout<Config>;
    static constexpr bool PING_PONG = Config::PING_PONG, SWAPPED = Config::SWAPPED, SAVES_REGISTERS = false;
    // wgmma's A is the left operand and its B the right, unless they are swapped.
    using RingA = typename Either<SWAPPED, typename Shared::LeftRing, typename Shared::RightRing>::Type;
    using RingB = typename Either<SWAPPED, typename Shared::RightRing, typename Shared::LeftRing>::Type;
    using A = typename RingA::Tile;
    using B = typename RingB::Tile;
    using Product = WgmmaFragment<typename Config::Accumulator, A, B, PING_PONG ? 1 : 2, SWAPPED>;
    using Mma = Wgmma<typename Config::Instruction, Product, Config::DEPTH>;
    using Metadata = typename Mma::Metadata;
    // The first of two sparse stages of 16-bit values has the metadata of both.
    static constexpr bool SHARES_METADATA = A::SPARSE && Config::DEPTH == 64;

    // A stage that has arrived.
    struct FullStage {
        typename Mma::Operands operands;
        u32 empty;
        const u8* warp_metadata;
    };

    const Arguments& args;
    const u32 consumer_warp;  // among the eight of both consumers
    u32 lane = thread_index() % 32;
    const u32 warp = PING_PONG ? consumer_warp % 4 : consumer_warp, rank = Place::column();
    u32 next_item = Place::first_item() + (PING_PONG ? consumer() * Place::item_step() : 0);
    u32 tile = 0;
    // The first consumer starts without waiting, since a fresh barrier lets a wait for odd parity through.
    u32 turn_parity = consumer() ^ 1;
    typename Shared::Stages stage;
    Work<Config> work;
    bool has_unfenced_reads = false;  // of the boxes of `staging/tma.cuh`
    // The sums along each of the thread's rows of a computed operand. An array here would slow the other kernels' code.
    typename Either<(Config::ROW_SUMS > 0), bool, f32[Config::ROW_SUMS + 1][2 * Product::BANDS]>::Type states;

    TILE_DEVICE u32 consumer() const { return consumer_warp / 4; }

    TILE_DEVICE bool next_work() {
        const u32 number = next_item;
        next_item += (PING_PONG ? 2 : 1) * Place::item_step();
        tile = 0;
        return work.find(args, number);
    }

    TILE_DEVICE bool next_tile() { return ++tile < Config::run(args); }
    TILE_DEVICE u32 batch(int dimension) const { return work.batch(dimension); }
    TILE_DEVICE i32 group() const { return work.depth_part(args) ? -1 : work.batch(0); }
    TILE_DEVICE i64 row_end() const { return work.group_end; }
    TILE_DEVICE u32 row_part() const { return work.row_part(); }
    TILE_DEVICE u32 column_part() const { return work.column_part(); }
    TILE_DEVICE u32 depth_part() const { return work.depth_part(args); }
    TILE_DEVICE StageRange stages() const { return work.stages(args); }
    TILE_DEVICE i64 row() const { return i64(work.row()) * Config::CLASSES + work.row_class(); }
    TILE_DEVICE i64 column() const { return own_column() - (Config::SHARES_ROWS ? i32(rank) * Config::Right::EXTENT : 0); }
    TILE_DEVICE i32 own_column() const { return work.column(Config::run(args), tile); }

    // Where this warpgroup's positions of A start in the tile, and this warp's first row and column in the domain.
    TILE_DEVICE i32 warpgroup_offset() const { return warp / 4 * Product::PART_BANDS * 64; }
    TILE_DEVICE i32 warp_offset() const { return warpgroup_offset() + warp % 4 * 16; }
    TILE_DEVICE i32 warp_row() const { return work.row() + (SWAPPED ? 0 : warp_offset()); }
    TILE_DEVICE i32 warp_column() const { return own_column() + (SWAPPED ? warp_offset() : 0); }

    TILE_DEVICE void sync_warpgroup() const { sync_threads(1 + consumer(), 128); }
    TILE_DEVICE void sync() const { PING_PONG ? sync_warpgroup() : sync_threads(3, 256); }
    TILE_DEVICE u8* staging_area() const { return shared_memory() + Shared::STAGING_OFFSET; }
    TILE_DEVICE u32 exchange_barriers() const { return Shared::exchange_barriers(PING_PONG ? consumer() : 0); }
    TILE_DEVICE u8* exchange_area() const {
        return staging_area() + Config::STAGING_BYTES + (PING_PONG ? consumer() * Config::EXCHANGE_BYTES : 0);
    }

    // Calls `meanwhile(k)` while the item's `k`th stage is multiplied.
    template <class Meanwhile>
    TILE_DEVICE Product multiply(Meanwhile meanwhile) {
        // The two items of a ping-pong pair have ranges of one length.
        const StageRange range = stages();
        const bool paired = PING_PONG && is_paired();
        if (paired && consumer() == 1) stage.skip(range.count);
        if constexpr (PING_PONG) {
            mbarrier_wait(Shared::turn_barrier(consumer()), turn_parity);
            if (paired) turn_parity ^= 1;
        }
        Product product;
        Mma mma{};
        if constexpr (A::COMPUTED) ComputingStages<Config, Consumer>{*this}.multiply(mma, product, range, meanwhile);
        else if constexpr (Config::PROMOTES) sum_in_registers(mma, product, range, paired, meanwhile);
        else wait_for_sums(mma, product, issue_stages(mma, range.count, paired, meanwhile));
        if (paired && consumer() == 0) stage.skip(range.count);
        // Otherwise the compiler works out all of the epilogue's addresses once, and holds them in scarce registers.
        if constexpr (Config::SHORT_OF_REGISTERS) lane = u32(opaque(lane)) % 32;
        return product;
    }

    TILE_DEVICE Product multiply() { return multiply([](u32) {}); }

    // Whether the other consumer's tiles lie between this one's. Only a block's last item can be alone, and that only
    // matters if it has several tiles.
    TILE_DEVICE bool is_paired() const {
        return !Config::WALKS || consumer() == 1 || Work<Config>(work).find(args, next_item - Place::item_step());
    }

    // Issues `count` stages, each while the one before it runs. The last still runs on return, and the result is its
    // empty barrier.
    template <class Meanwhile>
    TILE_DEVICE u32 issue_stages(Mma& mma, u32 count, bool paired, Meanwhile meanwhile) {
        // A staggered second consumer holds back until the first has a tile's last stage. If a tile fitted the ring, the
        // first could get two turns ahead.
        const bool staggers = Config::STAGGERS && count > Config::STAGES;
        const auto holds_back = [&](u32 k) { return staggers && consumer() == 1 && k + Config::STAGES == count; };
        const bool leads = paired || (staggers && consumer() == 0);
        u32 previous = 0;
        const auto issue = [&](const FullStage& full, const Metadata& metadata, u32 k) {
            mma.issue(full.operands, metadata, k > 0);
            mma.template wait<1>();
            if (k > 0 && !holds_back(k)) stage.release(previous, lane);
            previous = full.empty;
            meanwhile(k);
        };
        // Sparse stages go in pairs, which keep their metadata in different registers and may share one box of it.
        constexpr u32 TOGETHER = A::SPARSE ? 2 : 1;
        const auto take_and_issue = [&](u32 k) {
            if (k > 0 && holds_back(k)) {
                mma.template wait<0>();
                stage.release(previous, lane);
                mbarrier_wait(Shared::turn_barrier(1), turn_parity);
                turn_parity ^= 1;
            }
            const bool ends_turn = leads && k + TOGETHER == count;
            const FullStage even = take_stage(ends_turn && !A::SPARSE);
            issue(even, metadata(even, 0), k);
            if constexpr (SHARES_METADATA) {
                const Metadata later = metadata(even, 1);
                issue(take_stage(ends_turn), later, k | 1);
            } else if constexpr (A::SPARSE) {
                const FullStage odd = take_stage(ends_turn);
                issue(odd, metadata(odd, 0), k | 1);
            }
        };
        u32 k = 0;
        // Before 13.0, ptxas waits for each wgmma before it issues the next, unless it sees the first replace the sums.
        if constexpr (TILE_NVRTC_BEFORE(13, 0)) {
            take_and_issue(0);
            _Pragma("unroll 1") while ((k += TOGETHER) < count) take_and_issue(k);
        } else {
            mma.discard();
            _Pragma("unroll 1") do take_and_issue(k);
            while ((k += TOGETHER) < count);
        }
        return previous;
    }

    TILE_DEVICE void wait_for_sums(Mma& mma, Product& product, u32 last_empty) {
        mma.template wait<0>();
        stage.release(last_empty, lane);
        mma.read(product.value);
    }

    // Tensor cores lose bits of a long or FP8 sum, and know nothing of block scales, so each stage starts afresh and is
    // added in f32. The other consumer keeps them busy meanwhile, so all else is done while they run.
    template <class Meanwhile>
    TILE_DEVICE void sum_in_registers(Mma& mma, Product& product, StageRange range, bool paired, Meanwhile meanwhile) {
        using Scales = StageScales<Config, Product>;
        constexpr int SLICE = Mma::SUMS;
        product = {};
        Scales next(*this, range.first);
        Metadata later;
        FullStage following = take_stage(paired && range.count == 1);
        _Pragma("unroll 1") for (u32 k = 0; k < range.count; ++k) {
            const Scales scales = next;
            const FullStage full = following;
            const Metadata own = SHARES_METADATA && k % 2 ? later : metadata(full, 0);
            if (SHARES_METADATA && k % 2 == 0) later = metadata(full, 1);
            TILE_UNROLL for (int band = 0; band < Product::BANDS; ++band) {
                TILE_UNROLL for (int first = 0; first < Product::REGISTERS; first += SLICE) {
                    mma.issue(full.operands, own, false, band, 2 * first);
                    const bool is_last = band + 1 == Product::BANDS && first + SLICE == Product::REGISTERS;
                    if (band == 0 && first == 0) next = {*this, range.first + k + 1};
                    if (is_last && k + 1 < range.count) following = take_stage(paired && k + 2 == range.count);
                    mma.template wait<0>();
                    if (is_last) stage.release(full.empty, lane);
                    typename Config::Instruction::Sum partial[SLICE];
                    mma.read(partial);
                    TILE_UNROLL for (int n = 0; n < SLICE; ++n) {
                        f32& total = product.value[band * Product::REGISTERS + first + n];
                        total = math::mul_add(f32(partial[n]), scales.at(*this, band, first + n), total);
                    }
                }
            }
            meanwhile(k);
        }
    }

    TILE_DEVICE FullStage take_stage(bool ends_turn) {
        stage.wait_until_full();
        if constexpr (Config::GATHERS) fence_async_proxy();
        if (ends_turn && lane == 0) mbarrier_arrive(Shared::turn_barrier(consumer() ^ 1));
        const u32 a = RingA::address(stage.index) + warpgroup_offset() * A::LINE_BYTES, b = RingB::address(stage.index);
        const u8* metadata = shared_memory() + RingA::offset(stage.index) + A::VALUE_BYTES + warp_offset() * 16;
        const FullStage full{{A::descriptor(a), B::descriptor(b)}, stage.empty(), metadata};
        stage.advance();
        return full;
    }

    TILE_DEVICE Metadata metadata(const FullStage& full, int half) const { return Mma::load_metadata(full.warp_metadata, lane, half); }
};

}  // namespace tile
