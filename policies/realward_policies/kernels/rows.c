// Work on tables of narrow rows, where torch's loops are slow and need large temporaries.
#define BFLOAT16 0
#include "matrices.h"

KERNEL(standardise, const void *x; int64_t x_row; int width; const void *mean; const void *scale;
       float limit; void *y;) {
    const int width = a->width;
    const float limit = a->limit;
    for (int64_t top = first; top < last; top += 32)
        for (int at = 0; at < width; at += LANES) {
            vf mean = load_first((const float *)a->mean + at, width - at);
            vf scale = load_first((const float *)a->scale + at, width - at);
            const float *x = (const float *)a->x + top * a->x_row + at;
            float *y = (float *)a->y + top * width + at;
            for (int row = least(32, last - top); row > 0; row--, x += a->x_row, y += width)
                store_first(y, vclamp((load_first(x, width - at) - mean) * scale, -limit, limit), width - at);
        }
}

// The mean and the variance of each column, over the rows that it must `keep` (null for all).
// `sums` has room for two numbers a column, and starts at 0.
KERNEL(moments, const void *x; int64_t rows; int width; const bool *keep; double *sums;
       float *mean; float *variance; int64_t *count;) {
    const int width = a->width;
    const float *x = a->x, *origin = 0;  // distances from a real row do not cancel as raw squares do
    int64_t count = 0;
    for (int64_t row = a->rows - 1; row >= 0; row--)
        if (!a->keep || a->keep[row]) count++, origin = x + row * width;
    if (!(*a->count = count)) return;
    for (int64_t top = 0; top < a->rows; top += 64)
        for (int at = 0; at < width; at += LANES) {
            vf start = load_first(origin + at, width - at), sum = splat(0), squares = splat(0);
            for (int64_t row = top; row < top + 64 && row < a->rows; row++) {
                if (a->keep && !a->keep[row]) continue;
                vf distance = load_first(x + row * width + at, width - at) - start;
                sum += distance, squares += distance * distance;
            }
            for (int lane = 0; lane < least(LANES, width - at); lane++)
                a->sums[at + lane] += sum[lane], a->sums[width + at + lane] += squares[lane];
        }
    for (int at = 0; at < width; at++) {
        double shift = a->sums[at] / count, variance = a->sums[width + at] / count - shift * shift;
        a->mean[at] = origin[at] + shift, a->variance[at] = variance < 0 ? 0 : variance;
    }
}

typedef struct { const char *from; char *to; int64_t bytes; } Column;

// Copies the `chosen` rows of each column. Rows are asked for early, as they lie anywhere.
KERNEL(choose, const Column *columns; int count; const int64_t *chosen;) {
    const int64_t *chosen = a->chosen;
    for (const Column *each = a->columns; each < a->columns + a->count; each++) {
        const Column c = *each;
        const int width = c.bytes / 4;
        if (c.bytes == 1) for (int row = first; row < last; row++) c.to[row] = c.from[chosen[row]];
        else if (c.bytes == 4)
            for (int row = first; row < last; row++) ((int *)c.to)[row] = ((int *)c.from)[chosen[row]];
        else for (int64_t row = first; row < last; row++) {
            const char *from = c.from + chosen[row] * c.bytes;
            const char *later = c.from + chosen[least(row + 16, last - 1)] * c.bytes;
            for (int at = 0; at < width && at < 256; at += 16) __builtin_prefetch(later + 4 * at);
            __builtin_prefetch(later + c.bytes - 1);
            char *to = c.to + row * c.bytes;
            for (int at = 0; at < width; at += LANES)
                store_first((float *)to + at, load_first((const float *)from + at, width - at), width - at);
            for (int64_t at = 4 * width; at < c.bytes; at++) to[at] = from[at];
        }
    }
}

// Writes the `rows` to `y`, and after them their reflections.
KERNEL(both_sides, const float *x; int64_t rows; int width; const int64_t *index; const float *sign;
       float *y;) {
    const int width = a->width;
    const int64_t *index = a->index;
    const float *sign = a->sign;
    for (int64_t row = first; row < last; row++) {
        const float *restrict x = a->x + row * width;
        float *restrict own = a->y + row * width, *restrict other = own + a->rows * width;
        for (int at = 0; at < width; at += LANES) store_first(own + at, load_first(x + at, width - at), width - at);
        _Pragma("GCC unroll 4") for (int at = 0; at < width; at++) other[at] = x[index[at]] * sign[at];
    }
}
