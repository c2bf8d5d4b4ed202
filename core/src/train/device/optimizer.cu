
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

__device__ inline void weigh(T steps, T *weights) {
    weights[0] = weight(steps, -0.1053605156578263);
    weights[1] = weight(steps, -0.0010005003335835335);
}

__device__ inline T flushed(T momentum) {
    return fabs(momentum) < T(Format<T>::MIN_POSITIVE) * T(1024) ? T(0) : momentum;
}

// A sparse step derives Adam's weights, where a dense one keeps them.
__device__ inline void step(T *row, T *weights, bool is_sparse, T g, T rate, T low, T high) {
    T &value = row[0], &m = row[1], &v = row[2], &steps = row[3];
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
        if (is_sparse) {
            weigh(steps, weights);
        } else {
            weights[0] = T(MOMENTUM_DECAY) * weights[0] + m_share;
            weights[1] = T(VARIANCE_DECAY) * weights[1] + v_share;
        }
        direction = m / (weights[0] * (sqrt(v / weights[1]) + T(1e-8)));
    }
    const T moved = value - rate * direction, raised = moved < low ? low : moved;
    value = raised > high ? high : raised;
}
