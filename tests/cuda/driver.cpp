// Stands in for libcuda and libnvrtc. It compiles a kernel's source for the CPU, and runs a block's threads in turn, each
// as far as the next barrier. Every other block takes them backwards, so that a missing barrier always shows.
//
// MOCK_FOLDER has host.h, and gets each source with its options. MOCK_BYTES is the device's memory.

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

namespace {

constexpr int OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200;
// So little that larger batches must work off the chip.
constexpr int CHIP_BYTES = 8192;
// So few that each takes several observations, and less than a group.
constexpr int FIBERS = 8;
thread_local void *current_context;
std::atomic<long long> allocated;
std::atomic<int> programs;

std::string folder() { return std::getenv("MOCK_FOLDER"); }

const char *const LAUNCHER = R"(
#include <ucontext.h>
#include <vector>

thread_local ucontext_t scheduler, fibers[FIBERS];
thread_local void **arguments;
thread_local unsigned ended, blocks_run;
thread_local T chip[CHIP_BYTES / sizeof(T)];

extern "C" void launch(unsigned blocks, unsigned chip_bytes, void **given) {
    arguments = given, blockDim.x = FIBERS;
    at_barrier = [] { swapcontext(&fibers[threadIdx.x], &scheduler); };
    std::vector<char> stacks(FIBERS << 18);
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        std::memset(chip, 0xff, sizeof chip);
        for (unsigned thread = 0; thread < FIBERS; ++thread) {
            getcontext(&fibers[thread]);
            fibers[thread].uc_stack.ss_sp = &stacks[thread << 18], fibers[thread].uc_stack.ss_size = 1 << 18;
            fibers[thread].uc_link = &scheduler;
            makecontext(&fibers[thread], [] { take_round(*(Task **)arguments[0], *(u32 *)arguments[1]), ++ended; }, 0);
        }
        for (ended = 0, ++blocks_run; ended == 0;) {
            for (unsigned turn = 0; turn < FIBERS; ++turn) {
                threadIdx.x = blocks_run % 2 ? turn : FIBERS - 1 - turn;
                swapcontext(&scheduler, &fibers[threadIdx.x]);
            }
        }
        if (ended != FIBERS) __builtin_trap();
        for (unsigned byte = chip_bytes; byte < sizeof chip; ++byte)
            if (((signed char *)chip)[byte] != -1) __builtin_trap();
    }
}
)";

} // namespace

extern "C" {

// A program is the path of its source, and so is its PTX.
int nvrtcCreateProgram(std::string **program, const char *source, const char *, int, void *, void *) {
    *program = new std::string(folder() + "/" + std::to_string(getpid()) + "-" + std::to_string(++programs));
    std::ofstream(**program + ".cu") << source;
    return 0;
}
int nvrtcCompileProgram(std::string *program, int count, const char **options) {
    std::ofstream file(*program + ".options");
    for (int place = 0; place < count; ++place) file << options[place] << "\n";
    return 0;
}
int nvrtcGetPTXSize(std::string *program, size_t *size) { return *size = program->size() + 1, 0; }
int nvrtcGetPTX(std::string *program, char *ptx) { return std::strcpy(ptx, program->c_str()), 0; }
int nvrtcDestroyProgram(std::string **program) { return delete *program, 0; }

int cuInit(unsigned) { return std::getenv("MOCK_BYTES") ? 0 : NO_DEVICE; }
int cuDeviceGet(int *device, int) { return *device = 0; }
int cuDeviceGetName(char *name, int, int) { return std::strcpy(name, "the mock GPU"), 0; }
int cuDeviceGetAttribute(int *value, int attribute, int) {
    constexpr int MAJOR = 75, MINOR = 76, MOST_SHARED_MEMORY = 97;
    return *value = attribute == MAJOR ? 9 : attribute == MINOR ? 0 : attribute == MOST_SHARED_MEMORY ? CHIP_BYTES : 1, 0;
}
int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &programs, 0; }
int cuDevicePrimaryCtxRelease_v2(int) { return 0; }
int cuCtxGetCurrent(void **context) { return *context = current_context, 0; }
int cuCtxSetCurrent(void *context) { return current_context = context, 0; }
int cuStreamSynchronize(void *) { return 0; }

int cuMemAllocAsync(char **memory, size_t bytes, void *) {
    if ((allocated += bytes) > std::atoll(std::getenv("MOCK_BYTES"))) return OUT_OF_MEMORY;
    char *whole = (char *)std::malloc(16 + bytes);
    std::memcpy(whole, &bytes, sizeof bytes);
    // As NaNs, whatever is read before it is written spoils the result.
    *memory = (char *)std::memset(whole + 16, 0xff, bytes);
    return 0;
}
int cuMemFreeAsync(char *memory, void *) { return allocated -= *(size_t *)(memory - 16), std::free(memory - 16), 0; }
int cuMemHostAlloc(void **memory, size_t bytes, unsigned) { return *memory = std::malloc(bytes), 0; }
int cuMemFreeHost(void *memory) { return std::free(memory), 0; }
int cuEventCreate(void **event, unsigned) { return *event = &programs, 0; }
int cuEventSynchronize(void *) { return 0; }
int cuEventDestroy_v2(void *) { return 0; }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *) { return std::memcpy(to, from, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *) { return std::memcpy(to, from, bytes), 0; }

int cuModuleLoadData(void **module, const char *ptx) {
    const std::string path = ptx;
    std::ofstream(path + ".cpp") << "#include \"host.h\"\n#include \"" << path << ".cu\"\n"
                                 << "constexpr unsigned CHIP_BYTES = " << CHIP_BYTES << ", FIBERS = " << FIBERS << ";"
                                 << LAUNCHER;
    // A GPU faults where an address is not aligned.
    const std::string flags = "-std=c++17 -O1 -ffp-contract=off -fsanitize=alignment -fsanitize-undefined-trap-on-error";
    const auto command = "c++ " + flags + " -w -shared -fPIC -o '" + path + ".so' '" + path + ".cpp'";
    *module = std::system(command.c_str()) == 0 ? dlopen((path + ".so").c_str(), RTLD_NOW) : nullptr;
    return *module ? 0 : INVALID_IMAGE;
}
int cuModuleGetFunction(void **function, void *module, const char *name) {
    return *function = dlsym(module, "launch"), dlsym(module, name) ? 0 : INVALID_IMAGE;
}
int cuModuleUnload(void *) { return 0; }
int cuFuncSetAttribute(void *, int, int) { return 0; }
int cuFuncGetAttribute(int *threads, int, void *) { return *threads = FIBERS, 0; }
int cuLaunchKernel(void (*launch)(unsigned, unsigned, void **), unsigned blocks, unsigned, unsigned, unsigned, unsigned,
                   unsigned, unsigned chip_bytes, void *, void **arguments, void **) {
    std::ofstream(folder() + "/launched");
    return launch(blocks, chip_bytes, arguments), 0;
}
}
