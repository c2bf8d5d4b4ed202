// What CUDA gives a kernel, so that the tests can compile the generated source for the CPU.

#include <cmath>
#include <cstring>

#define __device__
#define __global__
#define __shared__ thread_local
#define __launch_bounds__(...)

using std::fabs, std::floor, std::round, std::sqrt;

struct Index { unsigned x; };
inline thread_local Index threadIdx = {0}, blockIdx = {0}, blockDim = {1};
constexpr unsigned warpSize = 2;
// Whoever runs several threads lets the next have its turn here.
inline thread_local void (*at_barrier)() = [] {};
inline void __syncthreads() { at_barrier(); }

template <class To, class From> To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}
inline unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
