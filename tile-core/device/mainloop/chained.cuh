// The Hopper loop for two chained products; `src/program/chain/mod.rs` names their parts. A persistent block has a
// warp that picks its work, one that loads each operand, and two or three consumer warpgroups. Those drift apart, or
// take turns, so that the feeder of each runs under the products of the others.
#pragma once
#include "mainloop/chained_consumer.cuh"
#include "mainloop/chained_producer.cuh"
#include "ptx/launch.cuh"

namespace tile {

template <class Config, class Arguments>
TILE_DEVICE void chained_main_loop(const Arguments& args) {
    Config::ScoreInstruction::declare();
    // The shuffle tells the compiler that a whole warp agrees, which keeps addresses in uniform registers.
    const u32 warp = shuffle_word(thread_index() / 32, 0);
    if (warp == 0 && elect_one()) ChainLayout<Config>::init_barriers();
    sync_block();
    allow_next_launch();
    if (warp < 4) {
        give_up_registers<Config::PRODUCER_REGISTERS>();
        ChainProducer<Config, Arguments>{args, Role(warp)}.run();
    } else {
        take_registers<Config::CONSUMER_REGISTERS>();
        wait_for_earlier_launches();
        ChainConsumer<Config, Arguments>{args, {{warp - 4}}}.run();
    }
}

}  // namespace tile
