// The order of a top and of a cutoff: NaN first, then from the largest down, and equals by their positions.
#pragma once
#include "element.h"

namespace tile {

// Values of a compute type as unsigned keys that compare as they do. Both zeros have one key, and so have all NaNs.
template <class T>
struct Ordered {
    using Key = typename Either<sizeof(T) == 8, u32, u64>::Type;
    static constexpr Key SIGN = Key(1) << (8 * sizeof(Key) - 1), BIAS = T(-1) < T(1) ? SIGN : 0;

    TILE_DEVICE static Key key(T value) {
        if constexpr (is_wide_float<T>) {
            const Key bits = bit_cast<Key>(value + T(0));
            return value != value ? ~Key(0) : bits ^ (-(bits >> (8 * sizeof(Key) - 1)) | SIGN);
        } else {
            return Key(value) ^ BIAS;
        }
    }

    TILE_DEVICE static T value(Key key) {
        if constexpr (is_wide_float<T>) return bit_cast<T>(Key(key ^ (key & SIGN ? SIGN : ~Key(0))));
        else return T(key ^ BIAS);
    }
};

}  // namespace tile
