
// The round. Between two barriers, no thread reads what another writes.
//
// Steps follow one another, so their latency is all that counts, and most of that is waiting for memory.

constexpr u32 THREADS = 512;
extern __shared__ T chip[];

// Shares out the loops between two barriers. Each begins at the warp after the last one's, so short loops run side by side.
struct Threads {
    u32 taken = 0;

    // `read` is as for `in_turn`.
    template <u32 AHEAD, class Read> __device__ void share_ahead(u32 count, Read read) {
        const u32 first = (threadIdx.x - taken) & (blockDim.x - 1);
        if (first < count) in_turn<AHEAD>(first, blockDim.x, (count - first - 1) / blockDim.x + 1, read);
        taken += (count + warpSize - 1) / warpSize * warpSize;
    }

    template <class Visit> __device__ void share(u32 count, Visit visit) {
        share_ahead<1>(count, [&](u32 index) { return [&visit, index] { visit(index); }; });
    }

    __device__ void wait() {
        __syncthreads();
        taken = 0;
    }
};

// A place among blocks of some width.
struct Entry {
    u32 block, row;
    __device__ Entry(u32 place, u32 width) : block(width == 1 ? place : place / width), row(place - block * width) {}
};

__device__ inline void prefetch(const Memory &memory, const Step &step) {
    constexpr u32 LINE = 128 / sizeof(u32);
    const u32 end = step.batch + sizeof(Batch) / sizeof(u32);
    for (u32 word = step.first_word / LINE * LINE + threadIdx.x * LINE; word < end; word += blockDim.x * LINE) {
#ifdef __CUDA_ARCH__
        asm volatile("prefetch.L2 [%0];" : : "l"(memory.words + word));
#endif
    }
}

__device__ inline bool observe_batch(const Memory &memory, const Batch &batch, Threads &threads) {
    const Tile *tiles = memory.list<Tile>(batch.tiles);
    bool is_refused = share({memory, tiles[0], 0, 0}, memory.work);
    threads.share(batch.group_count * LANES, [&](u32 element) {
        const Group group = memory.list<Group>(batch.groups)[element / LANES];
        const Observation observation = {memory, tiles[group.tile], group.number, element % LANES};
        if (group.number * LANES + element % LANES < observation.tile.observations)
            is_refused |= observe(observation, memory.work);
    });
    return is_refused;
}

__device__ inline void sum_outer_products(const Memory &memory, const Batch &batch, Threads &threads) {
    each_outer_product([&](u32 first, u32 second, u32 rows, u32 columns, u32 start) {
        threads.share(rows * columns, [&](u32 entry) {
            T sum = T(0);
            for (u32 place = 0; place < batch.group_count; ++place) {
                const Group group = memory.list<Group>(batch.groups)[place];
                const Observation o = {memory, memory.list<Tile>(batch.tiles)[group.tile], group.number, 0};
                const T *left = &o.values(first)[entry / columns], *right = &o.values(second)[entry % columns];
#pragma unroll
                for (u32 lane = 0; lane < LANES; ++lane)
                    if (group.number * LANES + lane < o.tile.observations) sum = sum + left[lane] * right[lane];
            }
            memory.work[start + entry] = sum;
        });
    });
}

__device__ inline void sum_vectors(const Memory &memory, const Target &target, Threads &threads) {
    threads.share(target.tree_count * target.width * LANES, [&](u32 place) {
        const Entry entry(place / LANES, target.width);
        const Tree tree = memory.list<Tree>(target.trees)[entry.block];
        const u32 lane = place % LANES, element = entry.row * LANES + lane;
        T sum = T(0);
#pragma unroll 8
        for (u32 vector = 0; vector < tree.vectors; ++vector) {
            const T term = memory.work[tree.from + vector * target.width * LANES + element];
            sum = sum + (tree.slots == NONE || memory.words[tree.slots + vector * LANES + lane] == tree.block ? term : T(0));
        }
        memory.work[tree.to + element] = sum;
    });
}

// All threads fetch the terms, as the one that adds them up would wait for each.
__device__ inline void gather_terms(const Memory &memory, const Target &target, Threads &threads) {
    threads.share_ahead<4>(target.term_count * target.width, [&](u32 place) {
        const u32 row = target.width == 1 ? 0 : place / target.term_count, term = place - row * target.term_count;
        const T value = memory.work[memory.words[target.places + term] + row * LANES];
        return [=, to = memory.terms_of(target, row) + term] { *to = value; };
    });
}

// Adds up the lanes that are `STRIDE` apart, in the tree of `total` in `transfer`.
template <u32 STRIDE> __device__ inline T fold(const T *lanes) {
    if constexpr (STRIDE == LANES) return *lanes;
    else return fold<2 * STRIDE>(lanes) + fold<2 * STRIDE>(lanes + STRIDE);
}

__device__ inline void sum_lanes(const Memory &memory, const Target &target, Threads &threads) {
    threads.share(target.tree_count * target.width, [&](u32 place) {
        const Entry entry(place, target.width);
        const Tree tree = memory.list<Tree>(target.trees)[entry.block];
        memory.terms_of(target, entry.row)[tree.term] = fold<1>(memory.work + tree.to + entry.row * LANES);
    });
}

__device__ inline T add_up(const T *terms, const Sum &sum, T total) {
    in_turn<16>(sum.first_term, 1, sum.term_count, [&](u32 place) { return [&total, term = terms[place]] { total = total + term; }; });
    return total;
}

__device__ inline void step_parameter(const Memory &memory, u32 number, const Target &target, double rate_share, Weights *weights,
                                      Threads &threads) {
    threads.share(target.sum_count * target.width, [&](u32 place) {
        const Parameter parameter = memory.list<Parameter>(memory.list<Round>(0)->parameters)[number];
        const Entry entry(place, target.width);
        const Sum sum = memory.list<Sum>(target.sums)[entry.block];
        const u32 own = parameter.first_row + sum.block * target.width + entry.row;
        const bool keeps_weights = OPTIMIZER == ADAM && !parameter.is_sparse;
        Row row = memory.state[own];
        Weights kept = keeps_weights ? weights[own] : Weights{};
        const T gradient = add_up(memory.terms_of(target, entry.row), sum, matrix_gradient(1 + number, entry.row, memory.work));
        double rate = 0;
        T low = 0, high = 0;
        settings_of(number, rate, low, high);
        step(row, kept, parameter.is_sparse, gradient / T(sum.reach), T(rate * rate_share), low, high);
        memory.state[own] = row;
        if (keeps_weights) weights[own] = kept;
    });
}

// Each block takes one of the `tasks`. The terms, and then the work space, lie on the chip if `chip_bytes` have room.
extern "C" __global__ void __launch_bounds__(THREADS, 1) take_round(const Task *tasks, u32 chip_bytes) {
    const Task task = tasks[blockIdx.x];
    const Round round = *(const Round *)task.words;
    Row *state = (Row *)(task.message + 1);
    const Step *steps = (const Step *)(state + round.state_rows);
    double *losses = (double *)(steps + round.batch_count);
    Weights *weights = (Weights *)task.scratch;
    T *off_chip = (T *)(weights + round.state_rows);
    const auto within = [&](u32 end) { return end <= chip_bytes / sizeof(T) ? chip : off_chip; };
    const Memory memory = {task.words, state, within(round.terms), within(round.terms + round.work) + round.terms};
    Threads threads;
    bool is_refused = false;

    threads.share(1, [&](u32) { memory.work[SHARED] = T(task.message->epoch); });
    for (u32 number = 0; OPTIMIZER == ADAM && number < PARAMETERS; ++number) {
        const Parameter parameter = memory.list<Parameter>(round.parameters)[number];
        threads.share(parameter.is_sparse ? 0 : parameter.rows, [&](u32 row) {
            weights[parameter.first_row + row] = weigh(state[parameter.first_row + row].steps);
        });
    }
    threads.wait();
    for (u32 taken = 0; taken < round.batch_count; ++taken) {
        const Step current = steps[taken];
        const Batch batch = *memory.list<Batch>(current.batch);
        const Target *targets = memory.list<Target>(batch.targets);
        if (taken + 1 < round.batch_count) prefetch(memory, steps[taken + 1]);

        is_refused |= observe_batch(memory, batch, threads);
        threads.wait();
        sum_outer_products(memory, batch, threads);
        for (u32 number = 0; number <= PARAMETERS; ++number) {
            const Target target = targets[number];
            sum_vectors(memory, target, threads);
            gather_terms(memory, target, threads);
        }
        threads.wait();
        for (u32 number = 0; number <= PARAMETERS; ++number) sum_lanes(memory, Target(targets[number]), threads);
        threads.wait();
        threads.share(targets->sum_count, [&](u32 tile) {
            losses[current.first_loss + tile] = add_up(memory.terms_of(*targets, 0), memory.list<Sum>(targets->sums)[tile], T(0));
        });
        for (u32 number = 0; number < PARAMETERS; ++number)
            step_parameter(memory, number, Target(targets[1 + number]), current.rate_share, weights, threads);
        threads.wait();
    }
    threads.share(round.state_rows, [&](u32 place) {
        const auto [value, momentum, variance, count] = state[place];
        is_refused |= !(is_finite(value) && is_finite(momentum) && is_finite(variance) && is_finite(count));
    });
    if (is_refused) task.message->is_refused = 1;
}
