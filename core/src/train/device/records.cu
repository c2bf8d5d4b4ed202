
// A round, as `round.rs` lays it out. A field that names a list has its place among the words.

constexpr u32 NONE = 0xffffffff;

struct Round { u32 parameters, batches; };
// Its rows in the state are followed by a spare block of zeros.
struct Parameter { u32 first_row, rows, width, is_sparse; };
// The targets are the loss and then each parameter.
struct Batch { u32 tiles, tile_count, groups, group_count, targets; };
struct Group { u32 tile, number; };
struct Tile { u32 observations, rows, arrays; };
// `start` is among the columns, in eights of bytes; or among the state's rows; or for a map among the words; or in the
// work space. `slots` has the block of each vector's lanes. A map with a `width` of 1 is the same in all lanes.
struct Array { u32 kind, rows, start, slots, width, stride; };
enum Kind { U8, U16, I32, I64, U64, F32, F64, BLOCKS, PARAMETER, EPOCH };
struct Target { u32 trees, tree_count, sums, sum_count; };
// Adds up some vectors lane by lane, and then the lanes. With `slots`, only those of one block count.
struct Tree { u32 from, vectors, slots, block, to; };
// Each term is a place in the work space, for the block's first row. A loss has its tile's number as its block.
struct Sum { u32 block, reach, terms, term_count; };

struct Memory {
    const u32 *__restrict__ words;
    const u64 *__restrict__ columns;
    T (*state)[4];
    T *work;
    T epoch;

    template <class Record> __device__ const Record *list(u32 place) const { return (const Record *)(words + place); }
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

struct Input {
    const Memory &memory;
    Array array;
    u32 group, lane;

    template <class Number> __device__ T cell(u32 place) const {
        return T(double(((const Number *)(memory.columns + array.start))[place]));
    }

    __device__ T operator[](u32 row) const {
        const u32 vector = group * array.rows + row, element = vector * LANES + lane;
        switch (array.kind) {
        case U8: return cell<unsigned char>(element);
        case U16: return cell<unsigned short>(element);
        case I32: return cell<int>(element);
        case I64: return cell<long long>(element);
        case U64: return cell<u64>(element);
        case F32: return cell<float>(element);
        case F64: return cell<double>(element);
        case EPOCH: return memory.epoch;
        }
        const bool is_vector = array.width > 1;
        const u32 block = array.slots == NONE ? 0 : memory.words[array.slots + (is_vector ? group : vector) * LANES + lane];
        const u32 place = block * array.stride + (is_vector ? row : 0);
        return array.kind == BLOCKS ? cell<double>(place) : memory.state[array.start + place][0];
    }
};

struct Observation {
    const Memory &memory;
    const Tile &tile;
    u32 group, lane;

    __device__ const Array &array(u32 number) const { return memory.list<Array>(tile.arrays)[number]; }
    __device__ u32 first_element(const Array &of) const { return group * of.rows * LANES + lane; }
    __device__ u32 rows(u32 axis) const { return memory.words[tile.rows + axis]; }
    __device__ Input input(u32 number) const { return {memory, array(number), group, lane}; }

    __device__ Values values(u32 number) const {
        return {memory.work + array(number).start + first_element(array(number))};
    }

    __device__ Map map(u32 number) const {
        const Array &map = array(number);
        return {memory.words + map.start + (map.width == 1 ? 0 : first_element(map)), map.width};
    }
};
