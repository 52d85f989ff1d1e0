// Lets a Hopper kernel start while the one before it is still finishing.
#pragma once
#include "platform.h"

#ifndef TILE_EMULATED
namespace tile {

// Lets the next kernel's blocks take the multiprocessors that this one leaves.
TILE_DEVICE void allow_next_launch() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }

// Waits for all earlier work in the stream. It must come before a thread's first access to global memory.
TILE_DEVICE void wait_for_earlier_launches() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

}  // namespace tile
#endif
