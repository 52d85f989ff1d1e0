// `cp.async`, `ldmatrix` and `stmatrix`, as the PTX manual describes them.

namespace emulator {

void copy_async(u32 to, const void* from, u32 bytes, u32 source_bytes) {
    static constexpr char NAME[] = "cp.async";
    if (source_bytes > bytes) fail("%s is to read %u bytes for a copy of %u", NAME, source_bytes, bytes);
    if (source_bytes && size_t(from) % bytes)
        fail("misaligned: %s needs a multiple of %u, not address %p", NAME, bytes, from);
    u8* destination = shared_pointer(to, bytes, bytes, NAME);
    touch(from, source_bytes, Use::READ, NAME);
    touch(destination, bytes, Use::WRITE, NAME);
    memset(destination, POISON, bytes);
    self->copies.open.push_back([=] {
        touch(destination, bytes, Use::WRITE, NAME);
        memset(destination, 0, bytes);
        if (source_bytes) memcpy(destination, from, source_bytes);
    });
}

void commit_copies() { self->copies.commit(); }

void wait_for_copies(u32 pending_groups) { self->copies.wait(pending_groups); }

// Lane `8 * m + r` gives the address of row `r` of matrix `m`. Lane `4 * r + t` holds elements `2 * t` and `2 * t + 1`
// of row `r`, or of column `r` if transposed, in register `m`.
static void move_matrices(const char* name, Use use, u32* registers, int count, bool transposed, u32 row_address) {
    struct Brought {
        u32* registers;
        u32 row_address;
    };
    with_warp(name, Brought{registers, row_address}, [&](auto of) {
        for (int matrix = 0; matrix < count; ++matrix) {
            for (int row = 0; row < 8; ++row) {
                u8* line = shared_pointer(of(8 * matrix + row).row_address, 16, 16, name);
                touch(line, 16, use, name);
                for (int column = 0; column < 8; ++column) {
                    const int group = transposed ? column : row, element = transposed ? row : column;
                    u8* held = reinterpret_cast<u8*>(of(4 * group + element / 2).registers + matrix) + element % 2 * 2;
                    use == Use::READ ? memcpy(held, line + 2 * column, 2) : memcpy(line + 2 * column, held, 2);
                }
            }
        }
    });
}

void ldmatrix(u32* registers, int count, bool transposed, u32 row_address) {
    move_matrices("ldmatrix", Use::READ, registers, count, transposed, row_address);
}

void stmatrix(const u32* registers, int count, bool transposed, u32 row_address) {
    move_matrices("stmatrix", Use::WRITE, const_cast<u32*>(registers), count, transposed, row_address);
}

}  // namespace emulator
