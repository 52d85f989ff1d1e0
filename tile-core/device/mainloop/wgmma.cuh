// The Hopper main loop: a persistent block of one producer warpgroup, which only issues TMA copies, and two consumer
// warpgroups, which multiply and run the epilogue.
#pragma once
#include "mainloop/wgmma_producer.cuh"

namespace tile {

// A thread's accumulators. Products that share an operand are parts of one wide instruction or of a tall stack.
template <class Config>
struct Accumulators {
    static constexpr int BANDS = Config::Left::EXTENT / (Config::PING_PONG ? 64 : 128);  // of 64 rows, in each part
    static constexpr int PART_REGISTERS = Config::Right::EXTENT / 2;
    typename Config::Accumulator value[Config::Left::PARTS * BANDS][Config::Right::PARTS * PART_REGISTERS];

    TILE_DEVICE auto at(int accumulator, int i, int j) const {
        const int left = accumulator % Config::Left::PARTS, right = accumulator % Config::Right::PARTS;
        return value[left * BANDS + i / 2][right * PART_REGISTERS + j / 2 * 4 + i % 2 * 2 + j % 2];
    }
};

// The `Block` that the epilogue runs in.
template <class Config, class Arguments>
struct Consumer {
    using Place = ClusterPlace<Config>;
    using Left = typename Config::Left;
    using Right = typename Config::Right;
    using Product = Accumulators<Config>;
    static constexpr bool PING_PONG = Config::PING_PONG;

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
        if (next_item >= args.tiling.items) return false;
        work = {args.tiling.item(next_item)};
        next_item += (PING_PONG ? 2 : 1) * Place::item_step();
        tile = 0;
        return true;
    }

    TILE_DEVICE bool next_tile() { return ++tile < Config::run(args); }
    TILE_DEVICE u32 batch(int dimension) const { return work.item.batch[dimension]; }
    TILE_DEVICE u32 row_part() const { return work.row_part(); }
    TILE_DEVICE u32 column_part() const { return work.column_part(); }
    TILE_DEVICE i64 row() const { return work.row(); }
    TILE_DEVICE i64 column() const { return own_column() - (Config::SHARES_ROWS ? i32(rank) * Right::EXTENT : 0); }

    // Where this warp's 16 rows of the first band start, and this block's columns.
    TILE_DEVICE i32 own_row() const { return work.row() + warp / 4 * Product::BANDS * 64 + warp % 4 * 16; }
    TILE_DEVICE i32 own_column() const { return work.column(Config::run(args), tile); }

    TILE_DEVICE void sync_warpgroup() const { sync_threads(1 + consumer(), 128); }
    TILE_DEVICE void sync() const { PING_PONG ? sync_warpgroup() : sync_threads(3, 256); }
    TILE_DEVICE u8* staging_area() const { return shared_memory() + stage.END; }
    TILE_DEVICE u32 exchange_barriers() const { return stage.exchanged(PING_PONG ? consumer() : 0); }
    TILE_DEVICE u8* exchange_area() const {
        return staging_area() + Config::STAGING_BYTES + (PING_PONG ? consumer() * Config::EXCHANGE_BYTES : 0);
    }

    TILE_DEVICE Product multiply() {
        const u32 depth_tiles = args.depth_tiles;
        // Only the very last item of a block can be without a partner in the other consumer.
        const bool paired = PING_PONG && (consumer() == 1 || next_item - Place::item_step() < args.tiling.items);
        if (paired && consumer() == 1) stage.skip(depth_tiles);
        if constexpr (PING_PONG) {
            mbarrier_wait(stage.turn(consumer()), turn_parity);
            if (paired) turn_parity ^= 1;
        }

        Product product;
        u32 previous = multiply_stage<true>(product, paired && depth_tiles == 1);
        _Pragma("unroll 1") for (u32 k = 1; k < depth_tiles; ++k) {
            const u32 current = multiply_stage<false>(product, paired && k + 1 == depth_tiles);
            wgmma_wait<1>();
            release(previous);
            previous = current;
        }
        wgmma_wait<0>();
        release(previous);
        TILE_UNROLL for (auto& band : product.value) {
            TILE_UNROLL for (auto& value : band) wgmma_settle(value);
        }
        if (paired && consumer() == 0) stage.skip(depth_tiles);
        return product;
    }

    // Starts the instructions of one stage, and returns the barrier that releases it once they are done.
    template <bool FIRST>
    TILE_DEVICE u32 multiply_stage(Product& product, bool ends_turn) {
        mbarrier_wait(stage.filled(), stage.parity);
        if (ends_turn && lane == 0) mbarrier_arrive(stage.turn(consumer() ^ 1));
        const u64 left = Left::descriptor(stage.left() + warp / 4 * Product::BANDS * 64 * 128);
        const u64 right = Right::descriptor(stage.right());
        wgmma_fence();
        TILE_UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
            TILE_UNROLL for (int band = 0; band < Left::PARTS * Product::BANDS; ++band) {
                const int first_row = band / Product::BANDS * Left::EXTENT + band % Product::BANDS * 64;
                const u64 a = left + Left::advance(first_row, quarter), b = right + Right::advance(0, quarter);
                if (FIRST && quarter == 0) Config::start(product.value[band], a, b);
                else Config::accumulate(product.value[band], a, b);
            }
        }
        wgmma_commit();
        const u32 emptied = stage.emptied();
        stage.advance();
        return emptied;
    }

    // Tells each block that fills this stage that this warp is done with it.
    TILE_DEVICE void release(u32 emptied) const {
        if constexpr (Place::BLOCKS == 1) {
            if (lane == 0) mbarrier_arrive(emptied);
        } else if ((Place::same_row() | Place::same_column()) >> lane & 1) {
            mbarrier_arrive_remote(remote_address(emptied, lane));
        }
    }
};

template <class Config>
TILE_DEVICE void init_barriers(u32 warp) {
    using Place = ClusterPlace<Config>;
    constexpr u32 RELEASES = (Config::PING_PONG ? 4 : 8) * (Place::DOWN + Place::ACROSS - 1);
    if (warp == 0 && elect_one()) {
        TILE_UNROLL for (Stage<Config> stage; stage.parity == 0; stage.advance()) {
            mbarrier_init(stage.filled(), 1);
            mbarrier_init(stage.emptied(), RELEASES);
        }
        TILE_UNROLL for (u32 consumer = 0; consumer < 2; ++consumer) {
            if (Config::PING_PONG) mbarrier_init(Stage<Config>::turn(consumer), 4);
            if (Config::SHARES_ROWS) mbarrier_init(Stage<Config>::exchanged(consumer), 1);
            if (Config::SHARES_ROWS) mbarrier_init(Stage<Config>::exchanged(consumer) + 8, 1);
        }
        fence_mbarrier_init();
    }
    sync_block();
    if constexpr (Place::BLOCKS > 1) cluster_arrive(), cluster_wait();
}

template <class Config, class Arguments, class Epilogue>
TILE_DEVICE void wgmma_main_loop(const Arguments& args, Epilogue epilogue) {
    // The shuffle tells the compiler that a whole warp agrees, which keeps addresses in uniform registers.
    const u32 warp = shuffle_word(thread_index() / 32, 0);
    if (warp == 1 && elect_one()) {
        const auto fetch = [](int, auto tensor) { tma_prefetch_map(tensor.map); };
        Config::for_each_product(args, [&](u32, auto left, auto right) { left(fetch), right(fetch); });
    }
    init_barriers<Config>(warp);
    allow_next_launch();
    if (warp < 4) {
        give_up_registers<24>();
        if (warp == 0 && elect_one()) Producer<Config, Arguments>{args}.run();
    } else {
        take_registers<240>();
        Consumer<Config, Arguments> consumer{args, warp - 4};
        wait_for_earlier_launches();
        epilogue(consumer);
    }
}

}  // namespace tile
