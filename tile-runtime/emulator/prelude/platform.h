// Stands in for the hardware's half of `platform.h`.
#define TILE_EMULATED
#define TILE_DEVICE inline
#define TILE_KERNEL(threads, blocks) extern "C" void
#define TILE_ARGUMENTS const
#define TILE_UNROLL

namespace tile {

using emulator::u32, emulator::u64, emulator::u8;
using emulator::sync_block, emulator::sync_warp;

inline u32 thread_index() { return emulator::place().thread; }
inline u32 block_index() { return emulator::place().block; }
inline u32 block_count() { return emulator::place().blocks; }
inline u8* shared_memory() { return emulator::place().shared; }
inline u32 shuffle_word(u32 word, u32 lane) { return emulator::shuffle(word, lane); }

}  // namespace tile
