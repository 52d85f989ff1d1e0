// The Hopper main loop: a persistent block of one producer warpgroup, which only loads operands, and two consumer
// warpgroups, which multiply and run the epilogue. Consumers that compute an operand may each have a helper.
#pragma once
#include "body.h"
#include "mainloop/wgmma_consumer.cuh"
#include "mainloop/wgmma_producer.cuh"

namespace tile {

template <class Config, template <class> class Epilogue, class Arguments>
TILE_DEVICE void wgmma_main_loop(const Arguments& args) {
    Config::Instruction::declare();
    // The shuffle tells the compiler that a whole warp agrees, which keeps addresses in uniform registers.
    const u32 warp = shuffle_word(thread_index() / 32, 0);
    if (warp == 1 && elect_one()) {
        const auto fetch = [](int, auto tensor) { tma_prefetch_map(tensor.map); };
        Config::for_each_product(args, [&](u32, auto left, auto right) { left(fetch), right(fetch); });
    }
    if (warp == 0 && elect_one()) SharedLayout<Config>::init_barriers();
    sync_block();
    if constexpr (ClusterPlace<Config>::BLOCKS > 1) cluster_arrive(), cluster_wait();
    if constexpr (!Config::PREFETCHES) allow_next_launch();
    if (warp < 4) {
        if constexpr (Config::SHIFTS_REGISTERS) give_up_registers<Config::PRODUCER_REGISTERS>();
        const bool drives_tma = warp == 0 && elect_one();
        if constexpr (Config::GATHERS) Producer<Config, Arguments>{args, drives_tma, warp}.run();
        else if (drives_tma) Producer<Config, Arguments>{args, true, 0}.run();
        else if (Config::COPIES && warp > 0) Producer<Config, Arguments>{args, false, warp}.run();
    } else {
        if constexpr (Config::SHIFTS_REGISTERS) take_registers<Config::CONSUMER_REGISTERS>();
        constexpr u32 WARPS = Config::HAS_HELPERS ? 16 : 8;
        Consumer<Config, Arguments> consumer{args, Config::HAS_HELPERS ? (warp - 4) % 8 : warp - 4};
        if constexpr (requires { typename Config::Table; }) typename Config::Table().template fill<WARPS>(warp - 4), sync_threads(4, 32 * WARPS);
        wait_for_earlier_launches();
        if constexpr (Config::HAS_HELPERS) {
            if (warp >= 12) return ComputingStages<Config, decltype(consumer), true>{consumer}.help();
        }
        run_tiles<Epilogue>(args, consumer);
    }
}

}  // namespace tile
