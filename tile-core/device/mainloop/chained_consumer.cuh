// The warpgroups that multiply a chain. Each issues one block's sums and the next block's scores together, and then runs
// the feeder on those scores. With too few registers for that, it waits for the sums first.
#pragma once
#include "chain.h"
#include "mainloop/chained_layout.cuh"
#include "mma/wgmma.cuh"
#include "scheduler/persistent.cuh"

namespace tile {

// The registers of a thread's scores, operand and sums.
template <class Config>
constexpr int FRAGMENT_REGISTERS = Config::SCORE_PARTS * Config::KEYS / 2 + Config::SUM_PARTS * (Config::KEYS / 4 + Config::Values::Tile::EXTENT / 2);

// The rows of a product with so many `PARTS`, each of which has one band in a warpgroup.
template <class Config, int PARTS_>
struct Bands {
    static constexpr int PARTS = PARTS_, EXTENT = Config::SLABS * SLAB_ROWS;
    static constexpr bool SPARSE = false;
};

// A slab, with what `staging/` asks of its block.
template <class Config>
struct StagingSlab : SlabBlock<Config, (4 * FRAGMENT_REGISTERS<Config> > 3 * Config::CONSUMER_REGISTERS)> {
    // The widest sums leave no registers for what only the epilogue needs.
    static constexpr bool SWAPPED = false, SAVES_REGISTERS = Config::SUM_PARTS * Config::Values::Tile::EXTENT > 128;
    const u32 consumer_warp = this->warp;
    bool has_unfenced_reads = false;

    TILE_DEVICE i32 warp_row() const { return this->first_row; }
    TILE_DEVICE i32 warp_column() const { return 0; }
    TILE_DEVICE i32 own_column() const { return 0; }
    TILE_DEVICE StageRange stages() const { return {0, 0}; }
    TILE_DEVICE u32 consumer() const { return consumer_warp / 4; }
    TILE_DEVICE void sync_warpgroup() const { sync_threads(1 + consumer(), 128); }
    TILE_DEVICE u8* staging_area() const { return shared_memory() + ChainLayout<Config>::STAGING_OFFSET; }
    TILE_DEVICE u8* matrices() const { return shared_memory() + ChainLayout<Config>::MATRIX_OFFSET + consumer_warp * Config::MATRIX_BYTES; }
};

// How the feeder hands on two of its results. ptxas keeps an operand's registers apart from all those of the scores. Unless
// both `FIT`, the results stay in `f32`, which may take the scores' place, and are rounded only as they are issued.
template <bool FIT>
struct Handed {
    using Pair = u32;
};
template <>
struct Handed<false> {
    using Pair = f32[2];
};

template <class Config, class Arguments>
struct ChainConsumer {
    using Shared = ChainLayout<Config>;
    using Slab = StagingSlab<Config>;
    using Scores = WgmmaFragment<f32, Bands<Config, Config::SCORE_PARTS>, typename Shared::KeyTile, Config::SLABS / 4, false>;
    using Sums = WgmmaFragment<f32, Bands<Config, Config::SUM_PARTS>, typename Shared::ValueTile, Config::SLABS / 4, false>;
    using ScoreMma = Wgmma<typename Config::ScoreInstruction, Scores, 64>;
    using SumMma = Wgmma<typename Config::SumInstruction, Sums, 64>;
    static constexpr int SUM_STEPS = Config::KEYS / 16;
    // Even an open barrier takes a hundred cycles, so values are awaited while scores are made. With two stages they
    // are then still on their way.
    static constexpr bool VALUES_COME_EARLY = Config::STAGES > 2;

    // The products of several parts are long enough to keep the consumers in step, with no feeder under another's products.
    static constexpr bool TAKES_TURNS = Config::SCORE_PARTS > 1;
    static constexpr u32 CONSUMERS = Config::SLABS / 4, FIRST_TURN_BARRIER = 1 + CONSUMERS;

    using Operand = u32[Config::SUM_PARTS * SUM_STEPS][4];
    using Unrounded = f32[Config::SUM_PARTS * SUM_STEPS][4][2];

    const Arguments& args;
    Slab slab;
    typename Shared::QueryStages queries;
    typename Shared::KeyStages keys;
    typename Shared::ValueStages values;
    u32 matrix_parity = 0;
    bool has_rows;

    TILE_DEVICE void run() {
        typename Config::template Epilogue<Slab> epilogue(args, slab);
        Feeding<Config, Slab> feeding(args, slab);
        if (slab.consumer() == CONSUMERS - 1) pass_turn();
        for (;;) {
            queries.wait_until_full();
            u32 item = shuffle_word(Shared::item_note(queries.index), 0);
            if (item == KeyBlock::NONE) break;
            slab.find(args.order, item);
            const i32 slabs_left = args.slabs - slab.work.item.first_slab;
            has_rows = i32(slab.warp) < slabs_left;
            Finished<Config, Sums> finished;
            sum_item(item, feeding, finished.sums);
            // The item's number takes fewer registers to hold than its coordinates.
            if constexpr (Slab::SAVES_REGISTERS) slab.find(args.order, opaque(item));
            if (i32(slab.consumer() * 4) >= slabs_left) continue;
            feeding.finish(finished.states);
            slab.first_column = 0;
            typename decltype(epilogue)::Item values_of_item;
            epilogue.begin(values_of_item);
            epilogue.tile(values_of_item, finished);
            rejoin_lanes();
        }
        if (slab.consumer() == 0) take_turn();
        epilogue.drain();
    }

    TILE_DEVICE void sum_item(u32& item, Feeding<Config, Slab>& feeding, Sums& results) {
        SumMma sum_mma;
        auto& sums = sum_mma.instruction.sums;
        TILE_UNROLL for (int n = 0; n < SumMma::SUMS; ++n) sums[n] = 0;
        LongSums<Config, SumMma::SUMS> long_sums;
        u32 summed = 0;
        _Pragma("unroll 1") for (;;) {
            sum_entry(feeding, sum_mma, long_sums, summed);
            if (slab.work.item.is_last_entry(args.order)) break;
            queries.wait_until_full();
            slab.find(args.order, ++item);
        }
        long_sums.add_to(sums);
        sum_mma.read(results.value);
    }

    // Adds one batch entry to sums that have so many blocks `summed` already.
    TILE_DEVICE void sum_entry(Feeding<Config, Slab>& feeding, SumMma& sum_mma, LongSums<Config, SumMma::SUMS>& long_sums, u32& summed) {
        auto& sums = sum_mma.instruction.sums;
        KeyBlock block = next_block();
        feeding.begin();
        _Pragma("unroll 1") for (bool is_last = false; !is_last;) {
            if (is_hidden(block)) {
                is_last = block.has(KeyBlock::LAST);
                wait_for_values();
                release_keys(block), release(values);
                take_turn(), pass_turn();
                if (!is_last) block = next_block();
                continue;
            }
            ScoreMma score_mma;
            take_turn();
            issue_scores(score_mma);
            pass_turn();
            wait_for_scores();
            _Pragma("unroll 1") for (;;) {
                Scores scores;
                score_mma.read(scores.value);
                release_keys(block);
                typename Handed<Config::OVERLAPS>::Pair operand[Config::SUM_PARTS * SUM_STEPS][4];
                slab.first_column = block.number() * Config::KEYS;
                const auto rescale = [&](const auto& by) {
                    if (summed > 0) long_sums.rescale(sums, by);
                };
                // A warp with no rows multiplies whatever its registers hold, where there are registers to spare for the branch.
                if (has_rows || !Config::OVERLAPS) feeding.take(block.has(KeyBlock::MASKED, slab.consumer()), scores, operand, rescale);
                else if constexpr (Config::OVERLAPS) leave_unset(operand);
                const bool replaces = long_sums.carry_on(sums, summed);
                summed = replaces ? 1 : summed + 1;

                if constexpr (!VALUES_COME_EARLY) wait_for_values();
                is_last = block.has(KeyBlock::LAST);
                if (!is_last) block = next_block();
                Operand spare;
                Operand& words = rounded(operand, spare);
                // ptxas lets products overlap only if no branch lies between their issue and the wait for them.
                if (!Config::OVERLAPS || is_last || is_hidden(block)) {
                    issue_sums(sum_mma, words, !replaces);
                    wgmma_wait<0>();
                    fence_operands(sums);
                    release(values);
                    break;
                }
                take_turn();
                issue_sums(sum_mma, words, !replaces);
                issue_scores(score_mma);
                pass_turn();
                auto summed_values = values;
                values.advance();
                wait_for_scores();
                fence_operands(sums);
                release(summed_values);
            }
        }
    }

    // Each consumer has one turn for each block of keys, in which it issues the scores.
    TILE_DEVICE void take_turn() const {
        if constexpr (TAKES_TURNS) sync_threads(FIRST_TURN_BARRIER + slab.consumer(), 256);
    }

    TILE_DEVICE void pass_turn() const {
        if constexpr (TAKES_TURNS) arrive_threads(FIRST_TURN_BARRIER + (slab.consumer() + 1) % CONSUMERS, 256);
    }

    TILE_DEVICE static void leave_unset(Operand& operand) {
        TILE_UNROLL for (int n = 0; n < 4 * Config::SUM_PARTS * SUM_STEPS; ++n) asm volatile("" : "=r"(operand[n / 4][n % 4]));
    }

    TILE_DEVICE bool is_hidden(KeyBlock block) const { return block.has(KeyBlock::HIDDEN, slab.consumer()); }

    TILE_DEVICE void wait_for_values() const {
        if constexpr (!Config::VALUES_ARE_KEYS) values.wait_until_full();
    }

    TILE_DEVICE void wait_for_scores() {
        if constexpr (VALUES_COME_EARLY) wait_for_values();
        if (Config::MATRIX_BYTES > 0 && has_rows) mbarrier_wait(Shared::matrix_barrier(slab.warp), matrix_parity), matrix_parity ^= 1;
        wgmma_wait<0>();
    }

    TILE_DEVICE void release_keys(KeyBlock block) {
        if constexpr (Config::VALUES_ARE_KEYS) keys.advance();
        else release(keys);
        if (block.has(KeyBlock::LAST)) release(queries);
    }

    // Waits for a block of keys, and asks for the vectors and this warp's part of the matrices that the feeder reads with it.
    TILE_DEVICE KeyBlock next_block() {
        keys.wait_until_full();
        if constexpr (Config::Keys::HAS_LINES) fence_async_proxy();
        const KeyBlock block{shuffle_word(Shared::block_note(keys.index), 0)};
        const u32 key = smaller<u32>(block.number() * Config::KEYS + slab.lane * (Config::KEYS / 32), args.keys - 1);
        Config::for_each_vector(args, slab, [&](const auto* first) { prefetch_sector_to_l1(first + key); });
        if (Config::MATRIX_BYTES > 0 && has_rows && !is_hidden(block)) {
            // TMA would overtake reads of the last block's that are still under way.
            fence_async_proxy();
            sync_warp();
            if (elect_one()) {
                const u32 barrier = Shared::matrix_barrier(slab.warp);
                mbarrier_arrive_expecting(barrier, Config::MATRIX_BYTES);
                Config::for_each_box(args, [&](auto tensor, u32 key, u32 offset) {
                    const auto corner = tensor.corner(block.number() * Config::KEYS + key, slab.first_row, slab.work.item.batch);
                    tma_load(tensor.map, corner, shared_address(slab.matrices()) + offset, barrier, false);
                });
            }
            rejoin_lanes();
        }
        return block;
    }

    TILE_DEVICE void issue_scores(ScoreMma& mma) const {
        using A = typename Shared::QueryTile;
        using B = typename Shared::KeyTile;
        const Descriptor a = A::descriptor(Shared::QueryRing::address(queries.index) + slab.consumer() * 64 * A::LINE_BYTES);
        const Descriptor b = B::descriptor(Shared::KeyRing::address(keys.index));
        mma.discard();
        wgmma_fence();
        TILE_UNROLL for (int part = 0; part < Config::SCORE_PARTS; ++part) {
            TILE_UNROLL for (int step = 0; step < Config::SCORE_STEPS; ++step) {
                const int quarter = 4 * part * Shared::SCORE_PANELS + step;
                mma.instruction.template issue<0>(part, a + A::advance_to(quarter), b + B::advance_to(quarter), step > 0, 0);
            }
        }
        wgmma_commit();
    }

    // `spare` is the caller's, because an operand must last until its product has been waited for.
    TILE_DEVICE static Operand& rounded(Operand& operand, Operand&) { return operand; }
    TILE_DEVICE static Operand& rounded(const Unrounded& pairs, Operand& spare) {
        TILE_UNROLL for (int n = 0; n < 4 * Config::SUM_PARTS * SUM_STEPS; ++n) Feeding<Config, Slab>::hold(spare[n / 4][n % 4], pairs[n / 4][n % 4]);
        return spare;
    }

    TILE_DEVICE void issue_sums(SumMma& mma, Operand& operand, bool adds) const {
        using B = typename Shared::ValueTile;
        if constexpr (Config::Values::HAS_LINES) fence_async_proxy();
        const Descriptor b[2] = {B::descriptor(Shared::values(values.index, 0)), B::descriptor(Shared::values(values.index, 1))};
        fence_operands(mma.instruction.sums);
        TILE_UNROLL for (auto& words : operand) fence_operands(words);
        wgmma_fence();
        TILE_UNROLL for (int n = 0; n < Config::SUM_PARTS * SUM_STEPS; ++n) {
            const int part = n / SUM_STEPS, step = n % SUM_STEPS;
            mma.instruction.template issue<0>(part, operand[n], b[part] + B::advance_to(step), adds || step > 0, 0);
        }
        wgmma_commit();
    }

    template <class Stages>
    TILE_DEVICE void release(Stages& stage) {
        stage.release(stage.empty(), slab.lane);
        stage.advance();
        rejoin_lanes();
    }

    // If what one lane does ends a loop, ptxas takes the lanes to have parted for good, and uses no uniform registers.
    TILE_DEVICE static void rejoin_lanes() { sync_warp(); }
};

}  // namespace tile
