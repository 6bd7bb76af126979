// Matrix products on 32-bit words. A word is one float, or with BFLOAT16 two numbers that are
// neighbours along the summed axis. Sums are float32 either way. For AVX2 and AVX-512.
#pragma once
#include "lanes.h"

#define PER_WORD (BFLOAT16 ? 2 : 1)
#define STRIP (LANES / 2)  // rows whose sums stay in registers, three vectors to a row
#define UNROLLED _Pragma("GCC unroll 8")

INLINE int least(int x, int y) { return x < y ? x : y; }
INLINE int parts(int count, int size) { return (count + size - 1) / size; }

// The words from one padded row to the next. Long rows at an even count of cache lines would
// evict each other.
INLINE int stride_of(int width) { return 16 * parts(width, 16) | (width > 112 ? 16 : 0); }

// Masked, since rows of a few numbers are common here.
#if LANES == 16
INLINE unsigned short first_lanes(int count) { return count < 16 ? (1 << count) - 1 : 0xffff; }
INLINE vf load_first(const float *from, int count) {
    return __builtin_ia32_loadups512_mask(from, splat(0), first_lanes(count));
}
INLINE void store_first(float *to, vf x, int count) {
    __builtin_ia32_storeups512_mask(to, x, first_lanes(count));
}
#else
INLINE vf load_first(const float *from, int count) {
    if (count >= LANES) return load(from);
    return __builtin_ia32_maskloadps256((const void *)from, lane_index() < count);
}
INLINE void store_first(float *to, vf x, int count) {
    if (count >= LANES) store(to, x);
    else __builtin_ia32_maskstoreps256((void *)to, lane_index() < count, x);
}
#endif

// These store, or load, columns `at` onwards of the even row `row` and of the next, as an operand.
// `along` suits a product that sums along the rows, and `across` one that sums across them.
#if BFLOAT16
INLINE vf add_products(vf sum, vf x, vf y) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y));
    return sum;
}
INLINE vf rounded(vf upper, vf lower) {
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(upper) : "v"(upper), "v"(lower));
    return upper;
}
INLINE void store_along(float *to, int stride, int row, int at, vf upper, vf lower) {
    typedef float half __attribute__((vector_size(32), aligned(4)));
    half *first = (half *)(to + row * stride + at / 2), *second = (half *)((float *)first + stride);
    __asm__("vmovups %t2, %0\n vextractf32x8 $1, %2, %1"
            : "=m"(*first), "=m"(*second) : "v"(rounded(upper, lower)));
}
INLINE void store_across(float *to, int stride, int row, int at, vf upper, vf lower) {
    vi order = lane_index() * 0x10001 + 0x100000;
    __asm__("vpermw %2, %1, %0" : "=v"(upper) : "v"(order), "v"(rounded(upper, lower)));
    store(to + row / 2 * stride + at, upper);
}
INLINE void load_across(const float *from, int stride, int row, int at, vf *upper, vf *lower) {
    vu words = (vu)load(from + row / 2 * stride + at);
    *upper = (vf)(words << 16), *lower = (vf)(words & 0xffff0000);
}
#else
INLINE vf add_products(vf sum, vf x, vf y) { return sum + x * y; }
INLINE void store_along(float *to, int stride, int row, int at, vf upper, vf lower) {
    store(to + row * stride + at, upper), store(to + (row + 1) * stride + at, lower);
}
#define store_across store_along
INLINE void load_across(const float *from, int stride, int row, int at, vf *upper, vf *lower) {
    *upper = load(from + row * stride + at), *lower = load(from + (row + 1) * stride + at);
}
#endif

// out[i][j] = start[i][j] + the sum over p of left[i][p] * right[p][j], for STRIP rows i.
typedef struct {
    const float *left, *right, *start;
    float *out;
    int64_t left_row, left_step, right_step, start_row, out_row;  // strides; 0 for a packed `right`
    int steps, columns;
} Product;

INLINE void multiply_block(const Product *restrict p, int at, const int vectors) {
    vf sums[STRIP][3], right[3];
    UNROLLED for (int i = 0; i < STRIP; i++)
        UNROLLED for (int v = 0; v < vectors; v++)
            sums[i][v] = load(p->start + i * p->start_row + at + v * LANES);
    const float *lefts = p->left, *rights = p->right + (p->right_step ? at : at * p->steps);
    const int64_t right_step = p->right_step ? p->right_step : vectors * LANES;
    int steps = p->steps;
    do {
        UNROLLED for (int v = 0; v < vectors; v++) right[v] = load(rights + v * LANES);
        UNROLLED for (int i = 0; i < STRIP; i++) {
            vf left = (vf)splati(((const int *)lefts)[i * p->left_row]);
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[i][v] = add_products(sums[i][v], left, right[v]);
        }
        lefts += p->left_step, rights += right_step;
    } while (--steps);
    UNROLLED for (int i = 0; i < STRIP; i++)
        UNROLLED for (int v = 0; v < vectors; v++)
            store(p->out + i * p->out_row + at + v * LANES, sums[i][v]);
}

// The vectors of columns in the next block, of those that are left. Blocks of one are slow.
INLINE int block_of(int left) { return left == 4 ? 2 : least(left, 3); }

static __attribute__((noinline, unused)) void multiply(const Product *restrict p) {
    for (int at = 0, vectors; at < p->columns; at += vectors * LANES) {
        vectors = block_of(parts(p->columns - at, LANES));
        if (vectors == 3) multiply_block(p, at, 3);
        else if (vectors == 2) multiply_block(p, at, 2);
        else multiply_block(p, at, 1);
    }
}

// Copies a (rows, columns) matrix into either operand, or both, with zeros up to `padded` rows.
static __attribute__((noinline, unused)) void copy_in(
    const float *from, int64_t from_row, int rows, int padded, int columns,
    float *along, int along_row, float *across, int across_row
) {
    for (int row = 0; row < padded; row += 2)
        for (int at = 0; at < columns; at += LANES) {
            const float *first = from + row * from_row + at;
            vf upper = load_first(first, row < rows ? columns - at : 0);
            vf lower = load_first(first + from_row, row + 1 < rows ? columns - at : 0);
            if (along) store_along(along, along_row, row, at, upper, lower);
            if (across) store_across(across, across_row, row, at, upper, lower);
        }
}

static __attribute__((noinline, unused)) void copy_out(
    const float *from, int from_row, int rows, int columns, float *to
) {
    for (int row = 0; row < rows; row++)
        for (int at = 0; at < columns; at += LANES)
            store_first(to + row * columns + at, load(from + row * from_row + at), columns - at);
}

// Makes a product's `right` from a (summed, columns) matrix, or from its transpose. Each block of
// columns is contiguous, so that the cache can stream it.
static __attribute__((noinline, unused)) void pack(
    const float *from, int summed, int columns, bool transposed, float *restrict to, float *spare
) {
    const int steps = parts(summed, PER_WORD), spare_row = stride_of(summed);
    for (int at = 0, width; at < columns; at += width) {
        width = LANES * block_of(parts(columns - at, LANES));
        float *block = to + at * steps;
        if (!transposed)
            copy_in(from + at, columns, summed, summed, least(width, columns - at), 0, 0, block, width);
        for (int own = at; transposed && own < at + width; own += LANES) {
            copy_in(from + own * summed, summed, columns - own, LANES, summed, spare, spare_row, 0, 0);
            for (int step = 0; step < steps; step++)
                store(block + step * width + own - at, gather(spare + step, lane_index() * spare_row));
        }
    }
}
