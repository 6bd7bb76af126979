// What a routine adds to fused.h: tensors of any strides, and the parts of a network.

typedef struct { int64_t address, width, world_stride, column_stride, is_bool; } Strided;

// A network has hundreds of these, which would take long to build if each were inlined.
#define CALLED static __attribute__((noinline, unused))
CALLED vf called_exp(vf x) { return vexp(x); }
CALLED vf called_tanh(vf x) { return vtanh(x); }
CALLED vf sigmoid(vf x) { return 1.f / (1.f + vexp(-x)); }

// Enough sums at once to hide the latency of a multiply-add.
#define SUMS(block) \
    for (; done + block <= outputs; done += block) { \
        vf sums[block] = {0}; \
        const float *w = weights + done * output_stride; \
        for (int i = 0; i < inputs; i++, w += input_stride) { \
            _Pragma("GCC unroll 8") \
            for (int o = 0; o < block; o++) sums[o] += x[i] * w[o * output_stride]; \
        } \
        _Pragma("GCC unroll 8") \
        for (int o = 0; o < block; o++) y[done + o] = sums[o]; \
    }

// y = x @ weights. The result only orders the reads of `y` after the call.
INLINE vf product(vf *y, const float *weights, int inputs, int outputs, int input_stride,
                  int output_stride, const vf *x) {
    int done = 0;
    SUMS(8) SUMS(4) SUMS(1)
    return y[0];
}

INLINE void move(const Strided *tensors, int size, int world, int count, vf *values, bool reading) {
    for (const Strided *t = tensors; t < tensors + size; values += t++->width) {
        int64_t width = t->width, next = t->world_stride, across = t->column_stride;
        float *floats = (float *)t->address + world * next;
        bool *bools = (bool *)t->address + world * next;
        if (t->is_bool) {
            for (int i = 0; i < width; i++, bools += across) EACH_LANE(lane) {
                if (reading) values[i][lane] = lane < count && bools[lane * next];
                else if (lane < count) bools[lane * next] = values[i][lane] != 0;
            }
        } else if (next == 1 && count >= LANES) {
            for (int i = 0; i < width; i++, floats += across) {
                if (reading) values[i] = load(floats);
                else store(floats, values[i]);
            }
        } else {
            for (int i = 0; i < width; i++, floats += across) {
                if (reading) values[i] = load_rows(floats, next, count);
                else store_rows(floats, next, values[i], count);
            }
        }
    }
}

static void compute(const vf *restrict in, const float *restrict k, float *const *restrict live,
                    vf *restrict out);

KERNEL(routine, const Strided *tensors; const float *constants; const void *live; int inputs; int outputs;) {
    for (int world = first; world < last; world += LANES) {
        vf in[READ + 1] __attribute__((aligned(64))), out[WRITTEN + 1] __attribute__((aligned(64)));
        move(a->tensors, a->inputs, world, last - world, in, true);
        compute(in, a->constants, a->live, out);
        move(a->tensors + a->inputs, a->outputs, world, last - world, out, false);
    }
}
