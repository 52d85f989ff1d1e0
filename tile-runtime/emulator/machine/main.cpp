// Runs one launch: `machine KERNEL.so TARGET`. The launch comes on standard input, in the order in which `main` reads
// it, and the buffers go back on standard output. A fault goes to standard error.

namespace emulator {

static void receive(void* to, size_t bytes) {
    if (fread(to, 1, bytes, stdin) != bytes) fail("the launch is cut short");
}

template <class T = u64>
static T receive() {
    T value;
    receive(&value, sizeof(T));
    return value;
}

}  // namespace emulator

extern "C" const char* __asan_default_options() {
    return "detect_leaks=0:detect_stack_use_after_return=0:print_legend=0";
}

int main(int, char** words) {
    using namespace emulator;
    void* library = dlopen(words[1], RTLD_NOW);
    if (!library) fail("%s", dlerror());
    target = words[2];
    launch = receive<Launch>();

    for (u64 left = receive(); left > 0; --left) {
        const u64 bytes = receive();
        receive(allocate(bytes), bytes);
    }
    const std::vector<Region> buffers = regions;
    const u64 argument_bytes = receive();
    u8* arguments = allocate(argument_bytes);
    receive(arguments, argument_bytes);
    for (u64 left = receive(); left > 0; --left) {
        const u64 field = receive(), buffer = receive(), offset = receive();
        const u8* address = buffers[buffer].start + offset;
        memcpy(arguments + field, &address, sizeof(address));
    }

    run_grid(reinterpret_cast<void (*)(const void*)>(dlsym(library, "emulated_entry")), arguments);
    for (const Region& buffer : buffers) fwrite(buffer.start, 1, buffer.bytes, stdout);
    _exit(fflush(stdout) != 0);
}
