
// The steps of `optimizer.rs`, for one row.

constexpr double MOMENTUM_DECAY = 0.9, VARIANCE_DECAY = 0.999;

__device__ inline T weight(T steps, double log_decay) {
    if (sizeof(T) == 8) {
        const T exponent = steps * T(log_decay);
        return -own_expm1(exponent < T(-40) ? T(-40) : exponent);
    }
    T x = steps * T(-log_decay / 16.0);
    x = x < T(1) ? x : T(1);
    T w = x + x * x * (T(-0.5) + x * (T(1.0 / 6.0) - x * T(1.0 / 24.0)));
    for (int doubling = 0; doubling < 4; ++doubling) w = w * (T(2) - w);
    return w;
}

struct Weights { T momentum, variance; };

__device__ inline Weights weigh(T steps) { return {weight(steps, -0.1053605156578263), weight(steps, -0.0010005003335835335)}; }

__device__ inline T flushed(T momentum) {
    return fabs(momentum) < T(Format<T>::MIN_POSITIVE) * T(1024) ? T(0) : momentum;
}

// A sparse step derives Adam's weights, where a dense one keeps them.
__device__ inline void step(Row &row, Weights &weights, bool is_sparse, T g, T rate, T low, T high) {
    auto &[value, m, v, steps] = row;
    T direction = g;
    if (OPTIMIZER == MOMENTUM) direction = m = flushed(T(MOMENTUM_DECAY) * m + g);
    if (OPTIMIZER == ADAGRAD) {
        v = v + g * g;
        direction = g / (sqrt(v) + T(1e-8));
    }
    if (OPTIMIZER == ADAM) {
        const T m_share = T(1.0 - MOMENTUM_DECAY), v_share = T(1.0 - VARIANCE_DECAY);
        m = flushed(T(MOMENTUM_DECAY) * m + m_share * g);
        v = T(VARIANCE_DECAY) * v + v_share * g * g;
        steps = steps + T(1);
        weights = is_sparse ? weigh(steps)
                            : Weights{T(MOMENTUM_DECAY) * weights.momentum + m_share, T(VARIANCE_DECAY) * weights.variance + v_share};
        direction = m / (weights.momentum * (sqrt(v / weights.variance) + T(1e-8)));
    }
    const T moved = value - rate * direction, raised = moved < low ? low : moved;
    value = raised > high ? high : raised;
}
