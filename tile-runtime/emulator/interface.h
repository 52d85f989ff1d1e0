// What a kernel asks of the machine that runs it. Both are compiled after this file.
namespace emulator {

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;

struct Place {
    u32 thread, block, blocks, rank;
    u8* shared;
};

// The running thread's.
const Place& place();

void sync_block();
void sync_warp();
void sync_threads(u32 barrier, u32 threads);
void arrive_threads(u32 barrier, u32 threads);
bool elect_one();
u32 shuffle(u32 word, u32 lane);

// An address in the shared-memory window of the running block's cluster.
u32 shared_address(const void* pointer);

void copy_async(u32 to, const void* from, u32 bytes, u32 source_bytes);
void commit_copies();
void wait_for_copies(u32 pending_groups);

void ldmatrix(u32* registers, int count, bool transposed, u32 row_address);
void stmatrix(const u32* registers, int count, bool transposed, u32 row_address);

// One lane's registers for a matrix instruction.
struct Operands {
    void* d;
    const void *a, *b;
    u32 d_bytes, a_bytes, b_bytes, metadata, selector;
};

// Runs the instruction that the vendor calls `name`.
void multiply(const char* name, const Operands& operands);

void cluster_arrive();
void cluster_wait();
u32 remote_address(u32 address, u32 rank);
void store_remote(u32 address, u32 word, u32 barrier);

void mbarrier_init(u32 barrier, u32 arrivals);
void mbarrier_arrive_expecting(u32 barrier, u32 bytes);
void mbarrier_wait(u32 barrier, u32 parity);
void fence_async_proxy();

// The box lands in each block whose bit is set in `ranks`.
void load_box(const void* map, const int* corner, int rank, u32 destination, u32 barrier, u32 ranks);
void store_box(const void* map, const int* corner, int rank, u32 source);
void commit_boxes();
void wait_for_boxes(u32 pending_groups);

// `name` is the shape and the types, as in `m64n128k16.f32.bf16.bf16`.
void wgmma(const char* name, void* d, u64 a, u64 b, bool scale_d, bool transpose_a, bool transpose_b);
// The same with the thread's four words of a 16-bit A.
void wgmma(const char* name, void* d, const u32* a, u64 b, bool scale_d, bool transpose_a, bool transpose_b);
// The same with a 2:4 sparse A. With 16-bit values, `selector` picks the pair of each four lanes that gives `metadata`.
void sparse_wgmma(const char* name, void* d, u64 a, u64 b, u32 metadata, u32 selector, bool scale_d, bool transpose_a, bool transpose_b);
void wgmma_fence();
void wgmma_commit();
void wait_for_wgmma(u32 pending_groups);

}  // namespace emulator
