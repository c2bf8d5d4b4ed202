
// The sums of a plan with matrix products.

template <class Values> __device__ inline T dot(const T *numbers, u32 stride, const Values &vector, u32 rows) {
    T sum = T(0);
#pragma unroll 8
    for (u32 row = 0; row < rows; ++row) sum = sum + numbers[row * stride] * vector[row];
    return sum;
}

template <class Values> __device__ inline T total(const Values &values, u32 rows) {
    T sum = T(0);
    for (u32 row = 0; row < rows; ++row) sum = sum + values[row];
    return sum;
}

template <bool IS_SUM> __device__ inline T identity() { return IS_SUM ? T(0) : T(-infinity()); }
template <bool IS_SUM> __device__ inline T combined(T a, T b) { return IS_SUM ? a + b : greater(a, b); }

// Of the terms that refer to one row.
template <bool IS_SUM, class Map> __device__ inline T aggregate(const T *terms, u32 rows, const Map &map, u32 to) {
    T result = identity<IS_SUM>();
    for (u32 row = 0; row < rows; ++row)
        if (map[row] == to) result = combined<IS_SUM>(result, terms[row]);
    return result;
}

template <bool IS_SUM, u32 WIDTH> __device__ inline T aggregate_all(const T *terms, u32 rows) {
    const u32 whole = rows / WIDTH * WIDTH;
    T result = identity<IS_SUM>();
    for (u32 lane = 0; lane < WIDTH; ++lane) {
        T own = identity<IS_SUM>();
        for (u32 row = lane; row < whole; row += WIDTH) own = combined<IS_SUM>(own, terms[row]);
        result = combined<IS_SUM>(result, own);
    }
    for (u32 row = whole; row < rows; ++row) result = combined<IS_SUM>(result, terms[row]);
    return result;
}
