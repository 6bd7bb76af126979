// What every fused kernel shares.
#include "lanes.h"

typedef struct { int64_t address, width, is_bool; } Rows;  // a contiguous (worlds, width) tensor

#define SPLAT(x) ((x) - (vf){0})  // a macro builds faster than the function
INLINE vf truth(vi mask) { return (vf)(mask & (vi)splat(1)); }
INLINE vf larger(vf x, vf y) { return where(x != x, x, vmax(x, y)); }  // NaN if either is
INLINE vf smaller(vf x, vf y) { return where(x != x, x, vmin(x, y)); }
INLINE vf made_finite(vf x, vf nan, vf high, vf low) {
    return where(vfinite(x), x, where(x != x, nan, where(x > 0.f, high, low)));
}

// Copies `count` worlds from `world` on between tensors and vectors, one vector for each column.
INLINE void transfer(const Rows *tensors, int size, int world, int count, vf *values, bool reading) {
    for (const Rows *t = tensors; t < tensors + size; values += t++->width) {
        float *floats = (float *)t->address + world * t->width;
        bool *bools = (bool *)t->address + world * t->width;
        for (int i = 0; i < t->width; i++) {
            if (t->is_bool) EACH_LANE(lane) {
                if (reading) values[i][lane] = lane < count && bools[lane * t->width + i];
                else if (lane < count) bools[lane * t->width + i] = values[i][lane] != 0;
            }
            else if (reading) values[i] = load_rows(floats + i, t->width, count);
            else store_rows(floats + i, t->width, values[i], count);
        }
    }
}
