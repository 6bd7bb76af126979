// Whole MLPs, forwards and backwards. A tile of rows goes through every layer while it is in the
// cache. A job is a share of the rows of one of the `networks`, which all read the same inputs.
#include "matrices.h"

#define TILE 64  // rows
#define MAX_DEPTH 17
#define MAX_WIDTH 1024
enum { NONE, RELU, SILU, ELU, TANH };
typedef float *Address;

// `stacked` weights are (networks, inputs, outputs), and the others (outputs, inputs).
typedef struct { int64_t networks, stacked, activation, ends_activated, depth, widths[]; } Shape;

// Offsets in words, for each layer: into a job's scratch, and into what a tile keeps for the
// backward pass, which is the layer's inputs and its activation's slopes.
typedef struct {
    int weights[MAX_DEPTH], biases[MAX_DEPTH], weight_sums[MAX_DEPTH], sums, along, across, job_size;
    int inputs[MAX_DEPTH], slopes[MAX_DEPTH], tile_size, widest;
} Layout;

static const float ZEROS[MAX_WIDTH];

INLINE int activation_of(const Shape *s, int layer) {
    return layer + 1 < s->depth || s->ends_activated ? s->activation : NONE;
}

// ReLU's slope can be read from the next layer's inputs.
INLINE bool keeps_slopes(const Shape *s, int layer) {
    return activation_of(s, layer) > (layer + 1 < s->depth ? RELU : NONE);
}

static __attribute__((noinline)) Layout layout_of(const Shape *s) {
    Layout to;
    int job = 0, tile = 0, widest = stride_of(s->widths[0]);
    for (int layer = 0; layer < s->depth; layer++) {
        int before = stride_of(s->widths[layer]), after = stride_of(s->widths[layer + 1]);
        to.weights[layer] = job, job += before * after;
        to.weight_sums[layer] = job, job += before * after;
        to.biases[layer] = job, job += after;
        to.inputs[layer] = tile, tile += TILE / PER_WORD * before;
        to.slopes[layer] = tile, tile += keeps_slopes(s, layer) ? TILE / PER_WORD * after : 0;
        widest = after > widest ? after : widest;
    }
    to.sums = job, to.along = to.sums + STRIP * widest;
    to.across = to.along + (BFLOAT16 ? TILE * widest : 0);  // in float32 the two are the same
    to.job_size = to.across + TILE * widest, to.tile_size = tile, to.widest = widest;
    return to;
}

int job_size(const Shape *s) { return layout_of(s).job_size; }
int tile_size(const Shape *s) { return layout_of(s).tile_size; }

#if BFLOAT16  // good to 1e-4, which is well within its rounding
INLINE vf exponential(vf x) {
    x = vclamp(x * 1.44269504f, -100.f, 100.f);
    vf part = x - vround(x), whole = x - part;
    vf power = 1.f + part * (0.69328293f + part * (0.24221097f + part * 0.05500893f));
    __asm__("vscalefps %2, %1, %0" : "=v"(power) : "v"(power), "v"(whole));
    return power;
}
INLINE vf inverse(vf x) { __asm__("vrcp14ps %1, %0" : "=v"(x) : "v"(x)); return x; }
#else
#define exponential vexp
INLINE vf inverse(vf x) { return 1.f / x; }
#endif

INLINE vf activated(const int activation, vf x, vf *slope) {
    if (activation == RELU) {
        *slope = where(x > 0, splat(1), splat(0));
        return vmax(splat(0), x);
    }
    if (activation == SILU) {
        vf gate = inverse(1.f + exponential(-x)), y = x * gate;
        *slope = gate + y - gate * y;
        return y;
    }
    if (activation == ELU) {
        *slope = exponential(vmin(splat(0), x));
        return where(x > 0, x, *slope - 1.f);
    }
    vf y = vtanh(x);
    *slope = 1.f - y * y;
    return y;
}

// Activates a strip of sums, into whichever of the four places are given.
INLINE void activate(
    const int activation, const float *sums, int widest, int width,
    float *plain, float *along, float *across, float *slopes
) {
    for (int row = 0, stride = stride_of(width); row < STRIP; row += 2)
        for (int at = 0; at < width; at += LANES) {
            vf upper, lower, upper_slope, lower_slope;
            upper = activated(activation, load(sums + row * widest + at), &upper_slope);
            lower = activated(activation, load(sums + (row + 1) * widest + at), &lower_slope);
            if (slopes) store_across(slopes, stride, row, at, upper_slope, lower_slope);
            if (across) store_across(across, stride, row, at, upper, lower);
            if (along) store_along(along, widest, row, at, upper, lower);
            if (!plain) continue;
            store(plain + row * widest + at, upper), store(plain + (row + 1) * widest + at, lower);
        }
}

// Asks for memory that is needed once the next product is done. A batch outgrows the cache.
INLINE void fetch(const float *from, int64_t words) {
    for (int64_t at = 0; from && at < words; at += 16) __builtin_prefetch(from + at, 0, 2);
}

// `tensors` has the addresses of each layer's weight and bias. `kept` may be null.
KERNEL(forward, const Shape *shape; const Address *tensors; const void *x; int64_t x_row; int rows;
       int shares; void *scratch; void *kept; void *y;) {
    const Shape *s = a->shape;
    const Address *tensors = a->tensors;
    const Layout in = layout_of(s);
    const int tiles = parts(a->rows, TILE), widest = in.widest;
    for (int64_t job = first; job < last; job++) {
        int64_t network = job / a->shares, share = job % a->shares;
        float *own = (float *)a->scratch + (int64_t)first * in.job_size, *sums = own + in.sums;
        for (int layer = 0; layer < s->depth; layer++) {
            int before = s->widths[layer], after = s->widths[layer + 1];
            const float *weight = tensors[2 * layer] + network * before * after;
            const float *bias = tensors[2 * layer + 1] + network * after;
            pack(weight, before, after, !s->stacked, own + in.weights[layer], own + in.along);
            for (int at = 0; at < after; at += LANES)
                store(own + in.biases[layer] + at, load_first(bias + at, after - at));
        }
        for (int tile = tiles * share / a->shares; tile < tiles * (share + 1) / a->shares; tile++) {
            int64_t top = tile * TILE;
            int rows = least(TILE, a->rows - top), padded = STRIP * parts(rows, STRIP);
            float *kept = a->kept ? (float *)a->kept + (network * tiles + tile) * in.tile_size : 0;
            copy_in((const float *)a->x + top * a->x_row, a->x_row, rows, padded, s->widths[0],
                    own + in.along, widest, kept, stride_of(s->widths[0]));
            for (int layer = 0; layer < s->depth; layer++)
                for (int row = 0; row < rows; row += STRIP) {
                    int after = s->widths[layer + 1], offset = row / PER_WORD * stride_of(after);
                    bool ends = layer + 1 == s->depth;
                    float *strip = own + in.along + row * widest;
                    float *next = kept && !ends ? kept + in.inputs[layer + 1] + offset : 0;
                    float *slopes = kept && keeps_slopes(s, layer) ? kept + in.slopes[layer] + offset : 0;
                    fetch(next, STRIP / PER_WORD * stride_of(after));
                    fetch(slopes, STRIP / PER_WORD * stride_of(after));
                    if (ends && top + TILE + row + STRIP <= a->rows) {
                        int stride = stride_of(s->widths[0]);
                        fetch((const float *)a->x + (top + TILE + row) * a->x_row, STRIP * s->widths[0]);
                        if (kept) fetch(kept + in.tile_size + row / PER_WORD * stride, STRIP / PER_WORD * stride);
                    }
                    multiply(&(Product){
                        .left = strip, .left_row = widest, .left_step = 1,
                        .right = own + in.weights[layer],
                        .start = own + in.biases[layer], .out = sums, .out_row = widest,
                        .steps = parts(s->widths[layer], PER_WORD), .columns = after});
#define ACTIVATE(kind) case kind: \
    activate(kind, sums, widest, after, ends ? sums : 0, ends ? 0 : strip, next, slopes); break;
                    switch (activation_of(s, layer)) {
                        ACTIVATE(RELU) ACTIVATE(SILU) ACTIVATE(ELU) ACTIVATE(TANH)
                    }
                    float *y = (float *)a->y + (network * a->rows + top + row) * after;
                    if (ends) copy_out(sums, widest, least(STRIP, rows - row), after, y);
                }
        }
    }
}

// Takes up to a strip of gradients of a layer's outputs back through its activation, into operands.
static __attribute__((noinline)) void through_activation(
    const Shape *s, const Layout *in, int layer, const float *from, int from_row, int rows,
    int top, const float *kept, float *own
) {
    const int width = s->widths[layer + 1], stride = stride_of(width), widest = in->widest;
    const bool sloped = keeps_slopes(s, layer), gated = !sloped && activation_of(s, layer);
    const float *slopes = kept + (gated ? in->inputs[layer + 1] : in->slopes[layer]);
    float *along = own + in->along, *across = own + in->across, *biases = own + in->biases[layer];
    for (int at = 0; at < width; at += LANES) {
        vf bias_sum = load(biases + at), upper, lower, upper_slope, lower_slope;
        for (int row = 0; row < STRIP; row += 2) {
            upper = load_first(from + row * from_row + at, row < rows ? width - at : 0);
            lower = load_first(from + (row + 1) * from_row + at, row + 1 < rows ? width - at : 0);
            if (sloped || gated) {
                load_across(slopes, stride, top + row, at, &upper_slope, &lower_slope);
                upper = sloped ? upper * upper_slope : where(upper_slope > 0, upper, splat(0));
                lower = sloped ? lower * lower_slope : where(lower_slope > 0, lower, splat(0));
            }
            bias_sum += upper + lower;
            store_along(along, widest, top + row, at, upper, lower);
            if (BFLOAT16) store_across(across, widest, top + row, at, upper, lower);
        }
        store(biases + at, bias_sum);
    }
}

// If it `learns`, each job sums the gradients of weights and biases in its scratch. `dx` may be null.
KERNEL(backward, const Shape *shape; const Address *tensors; const void *dy; int rows; int shares;
       void *scratch; const void *kept; void *dx; bool learns;) {
    const Shape *s = a->shape;
    const Address *tensors = a->tensors;
    const Layout in = layout_of(s);
    const int tiles = parts(a->rows, TILE), widest = in.widest, outputs = s->widths[s->depth];
    for (int64_t job = first; job < last; job++) {
        int64_t network = job / a->shares, share = job % a->shares;
        float *own = (float *)a->scratch + job * in.job_size, *sums = own + in.sums;
        for (int layer = 0; layer < s->depth; layer++) {
            int before = s->widths[layer], after = s->widths[layer + 1];
            const float *weight = tensors[2 * layer] + network * before * after;
            if (layer || a->dx)
                pack(weight, after, before, s->stacked, own + in.weights[layer], own + in.along);
            for (int at = 0; at < after; at += LANES) store(own + in.biases[layer] + at, splat(0));
        }
        int strips = 0;
        for (int layer = 0; layer < s->depth; layer++) strips += parts(s->widths[layer + !s->stacked], STRIP);
        const int each = 16 * parts(in.tile_size, 16 * strips);
        const int first_tile = tiles * share / a->shares;
        for (int tile = first_tile; tile < tiles * (share + 1) / a->shares; tile++) {
            int64_t top = network * a->rows + tile * TILE;
            int rows = least(TILE, a->rows - tile * TILE);
            const float *kept = (const float *)a->kept + (network * tiles + tile) * in.tile_size;
            for (int row = 0; row < rows; row += STRIP) {
                const float *dy = (const float *)a->dy + (top + row) * outputs;
                through_activation(s, &in, s->depth - 1, dy, outputs, rows - row, row, kept, own);
            }
            for (int layer = s->depth - 1, fetched = 0; layer >= 0; layer--) {
                int before = s->widths[layer], after = s->widths[layer + 1];
                // The gradient of a weight is laid out as the weight is.
                const float *sides[] = {own + in.across, kept + in.inputs[layer]};
                int strides[] = {widest, stride_of(before)}, widths[] = {after, before};
                int left = s->stacked, right = !left, out_row = stride_of(widths[right]);
                for (int row = 0; a->learns && row < widths[left]; row += STRIP) {
                    float *out = own + in.weight_sums[layer] + row * out_row;
                    bool adds = tile > first_tile;
                    if (tile + 1 < tiles) fetch(kept + in.tile_size + fetched, least(each, in.tile_size - fetched));
                    fetched += each;
                    multiply(&(Product){
                        .left = sides[left] + row, .left_row = 1, .left_step = strides[left],
                        .right = sides[right], .right_step = strides[right],
                        .start = adds ? out : ZEROS, .start_row = adds ? out_row : 0,
                        .out = out, .out_row = out_row,
                        .steps = parts(rows, PER_WORD), .columns = widths[right]});
                }
                for (int row = 0; (layer || a->dx) && row < rows; row += STRIP) {
                    multiply(&(Product){
                        .left = own + in.along + row * widest, .left_row = widest, .left_step = 1,
                        .right = own + in.weights[layer],
                        .start = ZEROS, .out = sums, .out_row = widest,
                        .steps = parts(after, PER_WORD), .columns = before});
                    int count = least(STRIP, rows - row);
                    if (layer) through_activation(s, &in, layer - 1, sums, widest, count, row, kept, own);
                    else copy_out(sums, widest, count, before, (float *)a->dx + (top + row) * before);
                }
            }
        }
    }
}

static __attribute__((noinline)) void add_row(const float *from, int shares, int64_t gap, int width, float *to) {
    for (int at = 0; at < width; at += LANES) {
        vf sum = load(from + at);
        for (int share = 1; share < shares; share++) sum += load(from + share * gap + at);
        store_first(to + at, sum, width - at);
    }
}

// Adds up the jobs' sums, always in the same order, into the gradients that `tensors` points to.
KERNEL(add_up, const Shape *shape; const Address *tensors; int shares; const void *scratch;) {
    const Shape *s = a->shape;
    const Address *tensors = a->tensors;
    const Layout in = layout_of(s);
    for (int64_t job = first; job < last; job++) {
        int64_t network = job / a->shares, share = job % a->shares;
        const float *sums = (const float *)a->scratch + network * a->shares * in.job_size;
        for (int layer = 0; layer < s->depth; layer++) {
            int rows = s->widths[layer + !s->stacked], width = s->widths[layer + s->stacked];
            for (int row = rows * share / a->shares; row < rows * (share + 1) / a->shares; row++)
                add_row(sums + in.weight_sums[layer] + row * stride_of(width), a->shares, in.job_size,
                        width, tensors[2 * layer] + (network * rows + row) * width);
            int after = s->widths[layer + 1];
            float *bias = tensors[2 * layer + 1] + network * after;
            if (!share) add_row(sums + in.biases[layer], a->shares, in.job_size, after, bias);
        }
    }
}
