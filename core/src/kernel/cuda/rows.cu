
// Loops whose reads run ahead. The compiler cannot tell that arrays are apart, so by itself it would wait for each row's.

template <u32... PLACES> struct Places {};

template <u32 COUNT, u32... LATER> __device__ inline auto places() {
    if constexpr (COUNT == 0) return Places<LATER...>{};
    else return places<COUNT - 1, COUNT - 1, LATER...>();
}

template <u32... PLACES, class Read> __device__ inline void in_runs(Places<PLACES...>, u32 index, u32 step, u32 count, Read &read) {
    constexpr u32 RUN = sizeof...(PLACES);
#pragma unroll 1
    for (; count >= RUN; count -= RUN, index += RUN * step) {
        const decltype(read(index)) rests[] = {read(index + PLACES * step)...};
        (rests[PLACES](), ...);
    }
    if constexpr (RUN > 1) in_runs(places<(RUN + 3) / 4>(), index, step, count, read);
}

// Visits `count` indexes in order. `read` loads what no earlier visit writes, for up to `AHEAD` of them, and gives the rest
// of the visit. That may write over what it has read.
template <u32 AHEAD, class Read> __device__ inline void in_turn(u32 index, u32 step, u32 count, Read read) {
    in_runs(places<AHEAD>(), index, step, count, read);
}
