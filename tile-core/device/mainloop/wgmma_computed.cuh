// How a consumer of the Hopper main loop multiplies an A that it computes, straight into the registers that wgmma reads.
#pragma once
#include "mainloop/wgmma_consumer.cuh"
#include "pipeline/window.cuh"

namespace tile {

template <class Config, class Consumer>
struct ComputingStages {
    using A = typename Consumer::A;
    using B = typename Consumer::B;
    using Product = typename Consumer::Product;
    static constexpr int BANDS = Product::BANDS, CHUNK = A::CHUNK, CHUNKS = Config::DEPTH / CHUNK;

    struct StagedPoint {
        const Consumer& block;
        i64 line, depth;
        bool has_line;
        // Where the stage's windows start. The point's place among them is the thread's own, plus a constant.
        u32 stage, own_line, own_depth;
        int lines_on, depth_on;
    };

    Consumer& consumer;

    template <class Mma, class Meanwhile>
    TILE_DEVICE void multiply(Mma& mma, Product& product, StageRange range, Meanwhile meanwhile) const {
        const typename A::Formulas formulas(consumer.args, consumer.lane);
        auto& stage = consumer.stage;
        u32 chunks[2][BANDS][CHUNK / 4], previous = 0;
        _Pragma("unroll 1") for (u32 k = 0; k < range.count; ++k, stage.advance()) {
            stage.wait_until_full();
            if constexpr (Config::GATHERS) fence_async_proxy();
            const Descriptor b = B::descriptor(Consumer::RingB::address(stage.index));
            TILE_UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
                auto& a = chunks[chunk % 2];
                TILE_UNROLL for (int band = 0; band < BANDS; ++band) compute(formulas, a[band], range.first + k, band, chunk * CHUNK);
                TILE_UNROLL for (int band = 0; band < BANDS; ++band) fence_operands(a[band]);
                wgmma_fence();
                TILE_UNROLL for (int step = 0; step < CHUNK / 16; ++step) {
                    const u64 of_b = b + B::advance_to(chunk * CHUNK / 16 + step);
                    TILE_UNROLL for (int band = 0; band < BANDS; ++band) mma.instruction.template issue<0>(band, a[band] + 4 * step, of_b, true, 0);
                }
                wgmma_commit();
                mma.template wait<1>();
                if (chunk == 0 && k > 0) stage.release(previous, consumer.lane);
            }
            previous = stage.empty();
            meanwhile(k);
        }
        mma.template wait<0>();
        if (range.count > 0) stage.release(previous, consumer.lane);
        mma.read(product.value);
    }

private:
    // A thread has two neighbours in each eight of K, of two lines that are eight apart.
    TILE_DEVICE void compute(const typename A::Formulas& formulas, u32 (&words)[CHUNK / 4], u32 k, int band, int first) const {
        const auto& args = consumer.args;
        const u32 own_line = consumer.warp_offset() + consumer.lane / 4, own_depth = consumer.lane % 4 * 2;
        const i32 first_line = Config::SWAPPED ? consumer.own_column() : consumer.work.row(), lines = Config::SWAPPED ? args.columns : args.rows;
        TILE_UNROLL for (int n = 0; n < CHUNK / 4; ++n) {
            const int lines_on = band % Product::PART_BANDS * 64 + n % 2 * 8, depth_on = first + n / 2 * 8;
            const i32 line = first_line + own_line + lines_on;
            const auto point = [&](int odd) {
                return StagedPoint{consumer, smaller(line, lines - 1), k * Config::DEPTH | depth_on | own_depth | odd, line < lines,
                                   Consumer::RingA::offset(consumer.stage.index), own_line, own_depth, lines_on, depth_on + odd};
            };
            words[n] = formulas.pair(band / Product::PART_BANDS, point(0), point(1));
            if constexpr (A::RAGGED) words[n] = pair_inside(words[n], i32(args.depth) - i32(k * Config::DEPTH + own_depth) - depth_on);
        }
    }
};

}  // namespace tile
