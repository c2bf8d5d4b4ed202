
// The round. Between two barriers, no thread reads what another writes.

#define SHARED_OUT(index, count) for (u32 index = threadIdx.x; index < (count); index += blockDim.x)

__device__ inline void add_up(const Memory &memory, const Tree &tree, u32 width, u32 row) {
    T lanes[LANES];
#pragma unroll
    for (u32 lane = 0; lane < LANES; ++lane) lanes[lane] = T(0);
    for (u32 vector = 0; vector < tree.vectors; ++vector) {
#pragma unroll
        for (u32 lane = 0; lane < LANES; ++lane) {
            const bool counts = tree.slots == NONE || memory.words[tree.slots + vector * LANES + lane] == tree.block;
            lanes[lane] = lanes[lane] + (counts ? memory.work[tree.from + (vector * width + row) * LANES + lane] : T(0));
        }
    }
#pragma unroll
    for (u32 half = LANES / 2; half > 0; half /= 2) {
#pragma unroll
        for (u32 lane = 0; lane < half; ++lane) lanes[lane] = lanes[lane] + lanes[lane + half];
    }
    memory.work[tree.to + row * LANES] = lanes[0];
}

__device__ inline T add_up(const Memory &memory, const Sum &sum, u32 row, T total) {
    for (u32 term = 0; term < sum.term_count; ++term)
        total = total + memory.work[memory.words[sum.terms + term] + row * LANES];
    return total;
}

// `words` and `columns` describe the round, and `order` has its batches as they are to be taken. `state` is stepped in
// place. `work` has the shared values, Adam's weights, and the arrays of one batch. `report` gets 1 if the CPU must take
// the round, and then the loss of each tile. The shard has taken so many `steps_before`, of `all_steps`.
extern "C" __global__ void take_round(const u32 *words, const u64 *columns, const u32 *order, T (*state)[4], T *work,
                                      double *report, u32 batches, double steps_before, double all_steps, double epoch) {
    const Memory memory = {words, columns, state, work, T(epoch)};
    const Round round = *memory.list<Round>(0);
    const Parameter *parameters = memory.list<Parameter>(round.parameters);
    T(*weights)[2] = (T(*)[2])(work + SHARED);
    bool is_refused = false;

    for (u32 place = 0; place < PARAMETERS; ++place) {
        const Parameter parameter = parameters[place];
        SHARED_OUT(row, OPTIMIZER == ADAM && !parameter.is_sparse ? parameter.rows : 0) {
            weigh(state[parameter.first_row + row][3], weights[parameter.first_row + row]);
        }
    }
    for (u32 taken = 0; taken < batches; ++taken) {
        const Batch batch = memory.list<Batch>(round.batches)[order[taken]];
        const Tile *tiles = memory.list<Tile>(batch.tiles);
        const Target *targets = memory.list<Target>(batch.targets);

        is_refused |= share({memory, tiles[0], 0, 0}, work);
        SHARED_OUT(element, batch.group_count * LANES) {
            const Group group = memory.list<Group>(batch.groups)[element / LANES];
            if (group.number * LANES + element % LANES < tiles[group.tile].observations)
                is_refused |= observe({memory, tiles[group.tile], group.number, element % LANES}, work);
        }
        __syncthreads();

        for (u32 target = 0; target <= PARAMETERS; ++target) {
            const u32 width = target == 0 ? 1 : parameters[target - 1].width;
            SHARED_OUT(entry, targets[target].tree_count * width) {
                add_up(memory, memory.list<Tree>(targets[target].trees)[entry / width], width, entry % width);
            }
        }
        each_outer_product([&](u32 first, u32 second, u32 rows, u32 columns, u32 start) {
            SHARED_OUT(entry, rows * columns) {
                T sum = T(0);
                for (u32 tile = 0; tile < batch.tile_count; ++tile) {
                    for (u32 place = 0; place < tiles[tile].observations; ++place) {
                        const Observation o = {memory, tiles[tile], place / LANES, place % LANES};
                        sum = sum + o.values(first)[entry / columns] * o.values(second)[entry % columns];
                    }
                }
                work[start + entry] = sum;
            }
        });
        __syncthreads();

        SHARED_OUT(tile, targets[0].sum_count) {
            const Sum loss = memory.list<Sum>(targets[0].sums)[tile];
            report[1 + loss.block] = add_up(memory, loss, 0, T(0));
        }
        const double left = RATE_FALLS ? 1.0 - (steps_before + taken) / all_steps : 1.0;
        for (u32 place = 0; place < PARAMETERS; ++place) {
            const Parameter parameter = parameters[place];
            double rate = 0;
            T low = 0, high = 0;
            settings_of(place, rate, low, high);
            SHARED_OUT(entry, targets[1 + place].sum_count * parameter.width) {
                const Sum sum = memory.list<Sum>(targets[1 + place].sums)[entry / parameter.width];
                const u32 offset = entry % parameter.width, row = parameter.first_row + sum.block * parameter.width + offset;
                const T gradient = add_up(memory, sum, offset, matrix_gradient(1 + place, offset, work)) / T(sum.reach);
                step(state[row], weights[row], parameter.is_sparse, gradient, T(rate * left), low, high);
            }
        }
        __syncthreads();
    }
    if (is_refused) report[0] = 1;
}
