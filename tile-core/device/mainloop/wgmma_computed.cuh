// How a consumer of the Hopper main loop multiplies an A that it computes, straight into the registers that wgmma reads.
#pragma once
#include "collective.h"
#include "mainloop/wgmma_consumer.cuh"
#include "pipeline/window.cuh"

namespace tile {

// A warpgroup that `HELPS` takes the second half of each of its consumer's stages.
template <class Config, class Consumer, bool HELPS>
struct ComputingStages {
    using A = typename Consumer::A;
    using B = typename Consumer::B;
    using Product = typename Consumer::Product;
    static constexpr int BANDS = Product::BANDS, CHUNK = A::CHUNK, CHUNKS = Config::DEPTH / CHUNK / (Config::HAS_HELPERS ? 2 : 1);
    static constexpr int FIRST = HELPS ? Config::DEPTH / 2 : 0;

    Consumer& consumer;

    template <class Mma, class Meanwhile>
    TILE_DEVICE void multiply(Mma& mma, Product& product, StageRange range, Meanwhile meanwhile) const {
        const typename A::Formulas formulas(consumer.args, consumer.lane);
        for_row_sums([](f32& sum) { sum = 0; });
        // Only a stage in which K ends pays for a mask.
        const u32 whole = A::RAGGED ? smaller(range.count, u32(consumer.args.depth) / Config::DEPTH - range.first) : range.count;
        multiply_stages<false>(formulas, mma, range.first, 0, whole, meanwhile);
        if constexpr (A::RAGGED) multiply_stages<true>(formulas, mma, range.first, whole, range.count, meanwhile);
        mma.read(product.value);
        for_row_sums([&](f32& sum) { sum += shuffle(sum, consumer.lane ^ 1), sum += shuffle(sum, consumer.lane ^ 2); });
        if constexpr (Config::HAS_HELPERS) hand_over(product);
    }

    // All that a helper does.
    TILE_DEVICE void help() const {
        while (consumer.next_work()) {
            do {
                Product product;
                typename Consumer::Mma mma{};
                multiply(mma, product, consumer.stages(), [](u32) {});
            } while (Config::WALKS && consumer.next_tile());
        }
    }

private:
    TILE_DEVICE void for_row_sums(auto act) const {
        if constexpr (Config::ROW_SUMS > 0) {
            TILE_UNROLL for (int n = 0; n < 2 * BANDS * Config::ROW_SUMS; ++n) act(consumer.states[n / (2 * BANDS)][n % (2 * BANDS)]);
        }
    }

    // Adds a helper's sums to its consumer's. The first barrier keeps them from those of the tile before.
    TILE_DEVICE void hand_over(Product& product) const {
        f32* const handed = reinterpret_cast<f32*>(consumer.exchange_area() + Config::EXCHANGE_BYTES) + 32 * consumer.warp + consumer.lane;
        const u32 barrier = 5 + consumer.consumer();
        sync_threads(barrier, 256);
        TILE_UNROLL for (int n = 0; HELPS && n < Consumer::Mma::SUMS; ++n) handed[256 * n] = product.value[n];
        sync_threads(barrier, 256);
        TILE_UNROLL for (int n = 0; !HELPS && n < Consumer::Mma::SUMS; ++n) product.value[n] += handed[256 * n];
    }

    // The item's stages from `start` up to `end`, which are counted from its `first`.
    template <bool MASKS, class Mma, class Meanwhile>
    TILE_DEVICE void multiply_stages(const typename A::Formulas& formulas, Mma& mma, u32 first, u32 start, u32 end, Meanwhile meanwhile) const {
        auto& stage = consumer.stage;
        u32 chunks[2][BANDS][CHUNK / 4], previous = 0;
        _Pragma("unroll 1") for (u32 k = start; k < end; ++k, stage.advance()) {
            stage.wait_until_full();
            if constexpr (Config::GATHERS) fence_async_proxy();
            const Descriptor b = B::descriptor(Consumer::RingB::address(stage.index));
            TILE_UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
                auto& a = chunks[chunk % 2];
                TILE_UNROLL for (int band = 0; band < BANDS; ++band) compute<MASKS>(formulas, a[band], first + k, band, FIRST + chunk * CHUNK);
                TILE_UNROLL for (int band = 0; band < BANDS; ++band) fence_operands(a[band]);
                wgmma_fence();
                TILE_UNROLL for (int step = 0; step < CHUNK / 16; ++step) {
                    const u64 of_b = b + B::advance_to((FIRST + chunk * CHUNK) / 16 + step);
                    TILE_UNROLL for (int band = 0; band < BANDS; ++band) mma.instruction.template issue<0>(band, a[band] + 4 * step, of_b, true, 0);
                }
                wgmma_commit();
                mma.template wait<1>();
                if (chunk == 0 && k > start) stage.release(previous, consumer.lane);
            }
            previous = stage.empty();
            meanwhile(k);
        }
        mma.template wait<0>();
        fence_operands(mma.instruction.sums);
        if (start < end) stage.release(previous, consumer.lane);
    }

    // A thread has two neighbours in each eight of K, of two lines that are eight apart.
    template <bool MASKS>
    TILE_DEVICE void compute(const typename A::Formulas& formulas, u32 (&words)[CHUNK / 4], u32 k, int band, int first) const {
        const auto& args = consumer.args;
        const u32 first_line = Config::SWAPPED ? consumer.own_column() : consumer.work.row(), lines = Config::SWAPPED ? args.columns : args.rows;
        const StagedPairs<Consumer, true> pairs{consumer, {{first_line, k * Config::DEPTH}, {lines, u32(args.depth)}}, Consumer::RingA::offset(consumer.stage.index),
                                                consumer.warp_offset() + consumer.lane / 4, consumer.lane % 4 * 2};
        TILE_UNROLL for (int n = 0; n < CHUNK / 4; ++n) {
            const int lines_on = band % Product::PART_BANDS * 64 + n % 2 * 8, depth_on = first + n / 2 * 8;
            words[n] = pairs.template compute<MASKS>(formulas, band / Product::PART_BANDS, lines_on, depth_on);
            if constexpr (Config::ROW_SUMS > 0) {
                TILE_UNROLL for (int sum = 0; sum < Config::ROW_SUMS; ++sum) {
                    consumer.states[sum][2 * band + n % 2] += pairs.template terms<MASKS>(formulas, sum, lines_on, depth_on);
                }
            }
        }
    }
};

}  // namespace tile
