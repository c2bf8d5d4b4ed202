
// A round, as `layout.rs` writes it. A field that names a list has its place among the words.

constexpr u32 NONE = 0xffffffff;

// `terms` and `work` say how many numbers its largest batch needs of each.
struct Round { u32 parameters, batch_count, tile_count, state_rows, terms, work; };
// Its rows in the state are followed by a spare block of zeros.
struct Parameter { u32 first_row, rows, width, is_sparse; };
// The targets are the loss and then each parameter.
struct Batch { u32 tiles, tile_count, groups, group_count, targets; };
struct Group { u32 tile, number; };
struct Tile { u32 observations, rows, arrays; };
// `start` is among the words, which for data are counted in numbers; or among the state's rows; or in the work space.
// `slots` has the block of each vector's lanes. A map with a `width` of 1 is the same in all lanes.
struct Array { u32 kind, rows, start, slots, width, stride; };
enum Kind { COLUMN, BLOCKS, PARAMETER, EPOCH };
// `places` says where each term is in the work space, for its block's first row. The rows' terms are `stride` apart.
struct Target { u32 width, trees, tree_count, places, term_count, first_term, stride, sums, sum_count; };
// Makes one term, by adding up some vectors lane by lane, and then the lanes. With `slots`, only one block's count.
struct Tree { u32 from, vectors, slots, block, to, term; };
// A loss has one for each tile, in order.
struct Sum { u32 block, reach, first_term, term_count; };

// A task's message is a head, the state, a step for each batch, and the loss of each tile.
struct Head { double epoch; u64 is_refused; };
struct alignas(16) Row { T value, momentum, variance, steps; };
// A batch's words end with its record.
struct Step { double rate_share; u64 first_loss; u32 first_word, batch; };

// `scratch` has Adam's weights, and then room for the terms and the work space.
struct Task { const u32 *words; Head *message; T *scratch; };

struct Memory {
    const u32 *words;
    Row *state;
    // The terms of a batch's sums, each sum's side by side.
    T *terms;
    // The shared values, the epoch, and a batch's arrays.
    T *work;

    template <class Record> __device__ const Record *list(u32 place) const { return (const Record *)(words + place); }

    __device__ T *terms_of(const Target &target, u32 row) const { return terms + target.first_term + row * target.stride; }
};

struct Values {
    T *first;
    __device__ T &operator[](u32 row) const { return first[row * LANES]; }
};

struct Map {
    const u32 *first;
    u32 stride;
    __device__ u32 operator[](u32 row) const { return first[row * stride]; }
};

// Every kind is read alike, as a branch would keep loads from overlapping.
struct Input {
    const T *first;
    const u32 *slots;
    u32 stride;
    __device__ T operator[](u32 row) const { return first[(slots ? slots[row * LANES] : row) * stride]; }
};

struct Observation {
    const Memory &memory;
    const Tile tile;
    u32 group, lane;

    __device__ const Array &array(u32 number) const { return memory.list<Array>(tile.arrays)[number]; }
    __device__ u32 first_element(const Array &of) const { return group * of.rows * LANES + lane; }
    __device__ u32 rows(u32 axis) const { return memory.words[tile.rows + axis]; }

    __device__ Input input(u32 number) const {
        const Array of = array(number);
        const bool has_slots = of.slots != NONE, is_vector = of.width > 1;
        const u32 unit = of.kind == PARAMETER ? sizeof(Row) / sizeof(T) : 1;
        const T *all = of.kind == PARAMETER ? (const T *)memory.state : of.kind == EPOCH ? memory.work : (const T *)memory.words;
        const u32 block = has_slots && is_vector ? memory.words[of.slots + group * LANES + lane] : 0;
        const u32 first = of.start + (of.kind == COLUMN ? first_element(of) : block * of.stride);
        const u32 *slots = has_slots && !is_vector ? memory.words + of.slots + first_element(of) : nullptr;
        return {all + first * unit, slots, of.kind == COLUMN ? LANES : is_vector ? unit : has_slots ? of.stride * unit : 0};
    }

    __device__ Values values(u32 number) const { return {memory.work + array(number).start + first_element(array(number))}; }

    __device__ Map map(u32 number) const {
        const Array map = array(number);
        return {memory.words + map.start + (map.width == 1 ? 0 : first_element(map)), map.width};
    }
};
