// Stands in for libcuda and libnvrtc. It compiles a kernel's source for the CPU, and runs a block's threads in turn, each
// as far as the next barrier, so that a missing barrier always shows.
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
thread_local void *current_context;
std::atomic<long long> allocated;
std::atomic<int> programs;

std::string folder() { return std::getenv("MOCK_FOLDER"); }

const char *const LAUNCHER = R"(
#include <ucontext.h>
#include <vector>

// So few that each takes several observations, and no multiple of a group.
constexpr unsigned THREADS = 5;
thread_local ucontext_t scheduler, fibers[THREADS];
thread_local void **arguments;
thread_local unsigned ended;

template <class A> A argument(int place) { return *(A *)arguments[place]; }

extern "C" void launch(void **given) {
    arguments = given, ended = 0, blockDim.x = THREADS;
    at_barrier = [] { swapcontext(&fibers[threadIdx.x], &scheduler); };
    std::vector<char> stacks(THREADS << 18);
    for (unsigned thread = 0; thread < THREADS; ++thread) {
        getcontext(&fibers[thread]);
        fibers[thread].uc_stack.ss_sp = &stacks[thread << 18], fibers[thread].uc_stack.ss_size = 1 << 18;
        fibers[thread].uc_link = &scheduler;
        makecontext(&fibers[thread], [] {
            take_round(argument<u32 *>(0), argument<u64 *>(1), argument<u32 *>(2), argument<T(*)[4]>(3), argument<T *>(4),
                       argument<double *>(5), argument<u32>(6), argument<double>(7), argument<double>(8), argument<double>(9));
            ++ended;
        }, 0);
    }
    while (ended == 0)
        for (threadIdx.x = 0; threadIdx.x < THREADS; ++threadIdx.x) swapcontext(&scheduler, &fibers[threadIdx.x]);
    if (ended != THREADS) __builtin_trap();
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
    constexpr int MAJOR = 75, MINOR = 76;
    return *value = attribute == MAJOR ? 9 : attribute == MINOR ? 0 : 1, 0;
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
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *) { return std::memcpy(to, from, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *) { return std::memcpy(to, from, bytes), 0; }

int cuModuleLoadData(void **module, const char *ptx) {
    const std::string path = ptx;
    std::ofstream(path + ".cpp") << "#include \"host.h\"\n#include \"" << path << ".cu\"\n" << LAUNCHER;
    const auto command = "c++ -std=c++17 -O1 -ffp-contract=off -w -shared -fPIC -o '" + path + ".so' '" + path + ".cpp'";
    *module = std::system(command.c_str()) == 0 ? dlopen((path + ".so").c_str(), RTLD_NOW) : nullptr;
    return *module ? 0 : INVALID_IMAGE;
}
int cuModuleGetFunction(void **function, void *module, const char *name) {
    return *function = dlsym(module, "launch"), dlsym(module, name) ? 0 : INVALID_IMAGE;
}
int cuModuleUnload(void *) { return 0; }
int cuLaunchKernel(void (*launch)(void **), unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
                   void **arguments, void **) {
    std::ofstream(folder() + "/launched");
    return launch(arguments), 0;
}
}
