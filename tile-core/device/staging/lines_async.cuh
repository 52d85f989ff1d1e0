// A staged input whose vectors go straight to shared memory, and so hold neither registers nor lines of L1.
#pragma once
#include "ptx/copy.cuh"
#include "staging/lines.h"

namespace tile {

template <class T, LineTile TILE>
struct AsyncStagedInput : StagedInput<T, TILE> {
    using StagedInput<T, TILE>::StagedInput;

    TILE_DEVICE void fetch(const T* begin, const T* end) {
        const auto copy = [](const T* from, T* to) { copy_async<16>(shared_address(to), from, 16); };
        if (this->is_interior(begin, end)) {
            this->each_vector([&](int, const T* from, T* to) { copy(from, to); });
        } else if constexpr (TILE.aligned) {
            // Every row of a norm meets the end of its gain, so this edge has to be quick.
            this->each_vector([&](int, const T* from, T* to) {
                if (end - from >= this->WIDTH) copy(from, to);
            });
            this->fetch_tail(end);
        } else {
            this->fetch_edge(begin, end, copy);
        }
        commit_copies();
    }

    TILE_DEVICE void share() { wait_for_copies<0>(); }
};

}  // namespace tile
