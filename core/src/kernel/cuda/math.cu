// The elementary functions. Each takes the steps of its twin in `math.rs` or `elementwise.rs`, and so has its bits.

typedef unsigned int u32;
typedef unsigned long long u64;

template <class F> struct Format;
template <> struct Format<float> {
    typedef u32 Bits;
    typedef int Signed;
    static constexpr int FRACTION_BITS = 23;
    static constexpr double MAX_EXPONENT = 128, MIN_POSITIVE = 0x1p-126, ROUNDER = 0x1.8p23;
};
template <> struct Format<double> {
    typedef u64 Bits;
    typedef long long Signed;
    static constexpr int FRACTION_BITS = 52;
    static constexpr double MAX_EXPONENT = 1024, MIN_POSITIVE = 0x1p-1022, ROUNDER = 0x1.8p52;
};

__device__ inline u32 bits_of(float x) { return __float_as_uint(x); }
__device__ inline u64 bits_of(double x) { return (u64)__double_as_longlong(x); }
__device__ inline float of_bits(u32 bits) { return __uint_as_float(bits); }
__device__ inline double of_bits(u64 bits) { return __longlong_as_double((long long)bits); }
__device__ inline double infinity() { return of_bits(0x7ff0000000000000ull); }
__device__ inline double not_a_number() { return of_bits(0x7ff8000000000000ull); }
template <class F> __device__ inline bool is_finite(F x) { return fabs(x) < F(infinity()); }

// A mask is a `bool` here.
template <class F> __device__ inline F both(F x, bool mask) { return mask ? x : F(0); }
template <class F> __device__ inline F both(bool mask, F x) { return mask ? x : F(0); }
template <class F> __device__ inline F and_not(F a, F b) { return of_bits(~bits_of(a) & bits_of(b)); }
template <class F> __device__ inline F flipped(F a, F b) { return of_bits(bits_of(a) ^ bits_of(b)); }
template <class F> __device__ inline F greater(F a, F b) { return a >= b || a != a ? a : b; }

constexpr double LN_2 = 0.6931471805599453, LN_2_HEAD = 355.0 / 512.0, LN_2_TAIL = -2.1219444005469058e-4;
constexpr int STIRLING_FROM = 8;

template <class F, class C> __device__ inline F horner(F x, int first, int stride, int end, C coefficient) {
    const int last = (end - 1 - first) / stride;
    F sum = F(coefficient(first + stride * last));
#pragma unroll
    for (int n = last - 1; n >= 0; --n) sum = sum * x + F(coefficient(first + stride * n));
    return sum;
}

template <class F, class C> __device__ inline F polynomial(F x, int in_single, int in_double, C coefficient) {
    if (sizeof(F) == 4) return horner(x, 0, 1, in_single, coefficient);
    const F square = x * x, fourth = square * square;
    const F low = horner(fourth, 0, 4, in_double, coefficient) + x * horner(fourth, 1, 4, in_double, coefficient);
    const F high = horner(fourth, 2, 4, in_double, coefficient) + x * horner(fourth, 3, 4, in_double, coefficient);
    return low + square * high;
}

template <class F> __device__ inline F exp_floor() { return F((3.0 - Format<F>::MAX_EXPONENT) * LN_2); }

// exp x = 2h (1 + q). Gives q.
template <class F> __device__ inline F exp_parts(F x, F &h) {
    const F ceiling = F((Format<F>::MAX_EXPONENT + 0.25) * LN_2);
    x = x > ceiling ? ceiling : x < exp_floor<F>() ? exp_floor<F>() : x;
    const F rounded = x * F(1.4426950408889634) + F(Format<F>::ROUNDER), k = rounded - F(Format<F>::ROUNDER);
    const F r = (x - k * F(LN_2_HEAD)) - k * F(LN_2_TAIL);
    h = of_bits((bits_of(rounded) << Format<F>::FRACTION_BITS) + bits_of(F(0.5)));
    return r + r * r * polynomial(r, 6, 12, [](int n) { return EXP_SERIES[n]; });
}

template <class F> __device__ inline F own_exp(F x) {
    F h;
    const F q = exp_parts(x, h);
    return x < exp_floor<F>() ? F(0) : (q + F(1)) * h * F(2);
}

template <class F> __device__ inline F own_expm1(F x) {
    F h;
    const F q = exp_parts(x, h);
    return (q * h + (h - F(0.5))) * F(2);
}

template <class F> __device__ inline F own_log(F x) {
    if (!(x > F(0))) return x == F(0) ? F(-infinity()) : F(not_a_number());
    if (!is_finite(x)) return x;
    typedef typename Format<F>::Bits Bits;
    const bool is_subnormal = x < F(Format<F>::MIN_POSITIVE);
    const Bits bits = bits_of(x * (is_subnormal ? F(0x1p60) : F(1)));
    const auto exponent = (typename Format<F>::Signed)(bits - bits_of(F(0.7071067811865476))) >> Format<F>::FRACTION_BITS;
    const F m = of_bits(bits - ((Bits)exponent << Format<F>::FRACTION_BITS));
    const F e = F((int)exponent) - (is_subnormal ? F(60) : F(0)), s = (m - F(1)) / (m + F(1));
    const F log_m = s * polynomial(s * s, 5, 11, [](int n) { return 2.0 / (2 * n + 1); });
    return e * F(LN_2_HEAD) + (log_m + e * F(LN_2_TAIL));
}

template <class F> __device__ inline F own_log1p(F x) {
    const F sum = F(1) + x, lost = (x - (sum - F(1))) / sum;
    return own_log(sum) + (lost != lost ? F(0) : lost);
}

template <class F> __device__ inline F own_tanh(F x) {
    const F shrunk = own_expm1(fabs(x) * F(-2)), magnitude = -shrunk / (shrunk + F(2));
    return x < F(0) ? -magnitude : magnitude;
}

template <class F> __device__ inline F sigmoid(F x) { return F(1) / (F(1) + own_exp(-x)); }
template <class F> __device__ inline F softplus(F x) { return greater(x, F(0)) + own_log1p(own_exp(-fabs(x))); }

// The CPU leaves the arguments that are refused from here on to libm, which a device does not have.
__device__ inline double sine(double x, double quarter_turns, bool &is_refused) {
    is_refused |= fabs(x) > 1e6 && is_finite(x);
    const double k = (x * 0.6366197723675814 + Format<double>::ROUNDER) - Format<double>::ROUNDER;
    const double r = ((x - k * QUARTER_TURN[0]) - k * QUARTER_TURN[1]) - k * QUARTER_TURN[2], z = -(r * r);
    const double turns = (k + quarter_turns) * 0.25, part = turns - floor(turns);
    const auto term = [](int n) { return EXP_SERIES[n]; };
    const double value = part == 0 || part == 0.5 ? r + r * z * horner(z, 1, 2, 16, term) : 1 + z * horner(z, 0, 2, 16, term);
    return part < 0.5 ? value : -value;
}

template <class F> __device__ inline void require_positive(F x, bool &is_refused) {
    is_refused |= !(x > F(0) && is_finite(x));
}

// Γ(x) = Γ(z) / p(x). Gives z.
template <class F> __device__ inline F raised(F x, F &p, F &slope) {
    p = F(1), slope = F(0);
    if (!(x < F(STIRLING_FROM))) return x;
    p = x, slope = F(1);
    for (int step = 1; step < STIRLING_FROM; ++step) {
        const F factor = x + F(step);
        slope = slope * factor + p;
        p = p * factor;
    }
    return x + F(STIRLING_FROM);
}

template <class F> __device__ inline F log_gamma(F x, bool &is_refused) {
    require_positive(x, is_refused);
    F p, slope;
    const F z = raised(x, p, slope), inverse = F(1) / z;
    const F series = polynomial(inverse * inverse, 3, 8, [](int n) { return BERNOULLI[n] / ((2 * n + 2) * (2 * n + 1)); });
    return (z - F(0.5)) * own_log(z) - z + (F(0.9189385332046727) + inverse * series) - own_log(p);
}

template <class F> __device__ inline F digamma(F x, bool &is_refused) {
    require_positive(x, is_refused);
    F p, slope;
    const F z = raised(x, p, slope), inverse = F(1) / z;
    const F series = polynomial(inverse * inverse, 3, 8, [](int n) { return BERNOULLI[n] / (2 * n + 2); });
    return own_log(z) - inverse * (F(0.5) + inverse * series) - slope / p;
}

template <class F> __device__ inline F trigamma(F x, bool &is_refused) {
    require_positive(x, is_refused);
    F passed = F(0);
    for (int step = 2 * STIRLING_FROM - 1; step >= 0; --step) {
        const F term = x + F(step);
        passed = passed + F(1) / (term * term);
    }
    const F inverse = F(1) / (x + F(2 * STIRLING_FROM));
    const F series = polynomial(inverse * inverse, 3, 8, [](int n) { return BERNOULLI[n]; });
    return passed + inverse * (F(1) + inverse * (F(0.5) + inverse * series));
}

__device__ inline float power(float a, float b, bool &is_refused) {
    if (bits_of(a) == 0 && b == b) return b > 0 ? 0.0f : b == 0 ? 1.0f : float(infinity());
    require_positive(a, is_refused);
    return float(own_exp(double(b) * own_log(double(a))));
}

__device__ inline double mixture(double a, double b, double c) {
    return a >= 0 && a <= 1 ? a * b + (1 - a) * c : not_a_number();
}

__device__ inline double one_sided_slope(double a, double b, double c) {
    const double mean = (b + c) / 2;
    return a == 0 || mean == 0 ? 0 : a * mean;
}

// SplitMix64.
__device__ inline u64 stirred(u64 state, double operand) {
    u64 z = (state ^ bits_of(operand)) + 0x9e3779b97f4a7c15ull;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
    z = (z ^ z >> 27) * 0x94d049bb133111ebull;
    return z ^ z >> 31;
}

__device__ inline double draw(double a, double b, double c) {
    return (double(stirred(stirred(stirred(0, a), b), c) % (1 << 23)) + 0.5) / (1 << 23);
}
