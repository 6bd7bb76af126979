// Arithmetic on LANES worlds at once, in the vector types of GCC and Clang. native.py sets LANES.
// The usual operators work on these types, also with a scalar. A comparison gives a mask: a `vi`
// that is -1 where it holds and 0 elsewhere.
#pragma once
#include <stdbool.h>
#include <stdint.h>

// KERNEL(name, float *x; int size;) { ... } reads `a->x`, and does the items from `first` to `last`.
#define KERNEL(name, ...) \
    typedef struct { __VA_ARGS__ } name##_arguments; \
    void name(const name##_arguments *restrict a, int first, int last)
#define INLINE static inline __attribute__((always_inline, unused))
#define EACH_LANE(lane) for (int lane = 0; lane < LANES; lane++)

// Aligned as their elements are, so that they can lie anywhere in a tensor.
typedef float vf __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int vi __attribute__((vector_size(4 * LANES), aligned(4)));
typedef unsigned vu __attribute__((vector_size(4 * LANES), aligned(4)));

#define PI 3.14159265358979f

INLINE vf splat(float x) { return x - (vf){0}; }
INLINE vi splati(int x) { return x - (vi){0}; }
INLINE vf to_float(vi x) { return __builtin_convertvector(x, vf); }
INLINE vi to_int(vf x) { return __builtin_convertvector(x, vi); }  // towards zero
INLINE vi lane_index(void) {
    static const int numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const vi *)numbers;
}

// Memory. `count` is how many worlds are left, which may be more than LANES. Other lanes read as 0.
INLINE vf load(const float *from) { return *(const vf *)from; }
INLINE void store(float *to, vf x) { *(vf *)to = x; }
static __attribute__((noinline, unused)) vf load_rows(const float *from, int64_t stride, int count) {
    vf x = {0};
    if (count >= LANES) { _Pragma("GCC unroll 16") EACH_LANE(lane) x[lane] = from[lane * stride]; }
    else for (int lane = 0; lane < count; lane++) x[lane] = from[lane * stride];
    return x;
}
static __attribute__((noinline, unused)) void store_rows(float *to, int64_t stride, vf x, int count) {
    if (count >= LANES) { _Pragma("GCC unroll 16") EACH_LANE(lane) to[lane * stride] = x[lane]; }
    else for (int lane = 0; lane < count; lane++) to[lane * stride] = x[lane];
}
INLINE vf load_some(const float *from, int count) {
    return count >= LANES ? load(from) : load_rows(from, 1, count);
}
INLINE void store_some(float *to, vf x, int count) {
    if (count >= LANES) store(to, x);
    else store_rows(to, 1, x, count);
}
INLINE vi gatheri(const int *table, vi index) {
    vi x = {0};
    _Pragma("GCC unroll 16") EACH_LANE(lane) x[lane] = table[index[lane]];
    return x;
}
INLINE vf gather(const float *table, vi index) { return (vf)gatheri((const int *)table, index); }

// Masks
INLINE vi wherei(vi mask, vi yes, vi no) { return (mask & yes) | (~mask & no); }
INLINE vf where(vi mask, vf yes, vf no) { return (vf)wherei(mask, (vi)yes, (vi)no); }
INLINE bool any(vi mask) {
    int found = 0;
    EACH_LANE(lane) found |= mask[lane];
    return found;
}
INLINE bool all(vi mask) { return !any(~mask); }
INLINE float vsum(vf x) {
    float sum = 0;
    EACH_LANE(lane) sum += x[lane];
    return sum;
}

// vmin and vmax give `y` if either is NaN.
#ifdef __AVX2__
INLINE vf vsqrt(vf x) { __asm__("vsqrtps %1, %0" : "=v"(x) : "v"(x)); return x; }
INLINE vf vmin(vf x, vf y) { __asm__("vminps %2, %1, %0" : "=v"(x) : "v"(x), "v"(y)); return x; }
INLINE vf vmax(vf x, vf y) { __asm__("vmaxps %2, %1, %0" : "=v"(x) : "v"(x), "v"(y)); return x; }
#else
INLINE vf vsqrt(vf x) { EACH_LANE(lane) x[lane] = __builtin_sqrtf(x[lane]); return x; }
INLINE vf vmin(vf x, vf y) { return where(x < y, x, y); }
INLINE vf vmax(vf x, vf y) { return where(x > y, x, y); }
#endif
INLINE vf vabs(vf x) { return (vf)((vi)x & INT32_MAX); }
INLINE vf vclamp(vf x, float low, float high) { return vmin(splat(high), vmax(splat(low), x)); }
INLINE vi vfinite(vf x) { return vabs(x) < __builtin_inff(); }
INLINE vf vround(vf x) { return (x + 0x1.8p23f) - 0x1.8p23f; }  // to even, for |x| < 4e6
INLINE vf vfloor(vf x) { return vround(x) + to_float(vround(x) > x); }

// These are good to about 2e-7 of their result, or of 1 if that is larger.
INLINE vf vexp(vf x) {  // never 0 or infinite
    x = vclamp(x, -87.0f, 88.0f);
    vf twos = vround(x * 1.44269504f), r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    vf tail = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)));
    return (1.f + r * (1.f + r * (0.5f + r * (1 / 6.f + r * tail)))) * (vf)((to_int(twos) + 127) << 23);
}
INLINE vf vlog(vf x) {  // for x > 0
    vi twos = ((vi)x - 0x3f3504f3) >> 23;  // leaves a factor from sqrt(1/2) to sqrt(2)
    vf m = (vf)((vu)x - ((vu)twos << 23)), s = (m - 1.f) / (m + 1.f), z = s * s;
    vf series = 2.f + z * (2 / 3.f + z * (2 / 5.f + z * (2 / 7.f + z * (2 / 9.f))));
    return to_float(twos) * 0.693147181f + s * series;
}
INLINE vf vtanh(vf x) { return 1.f - 2.f / (vexp(vclamp(2.f * x, -40.f, 40.f)) + 1.f); }
INLINE void vsincos(vf x, vf *sine, vf *cosine) {  // for |x| < 1e4
    vf quarters = vround(x * (2 / PI));
    vf r = x - quarters * 1.5703125f - quarters * 4.837512970e-4f - quarters * 7.549789954e-8f;
    vf z = r * r, s = r + r * z * (-1 / 6.f + z * (1 / 120.f + z * (-1 / 5040.f + z * (1 / 362880.f))));
    vf c = 1.f + z * (-0.5f + z * (1 / 24.f + z * (-1 / 720.f + z * (1 / 40320.f))));
    vu quadrant = (vu)to_int(quarters);
    vi swapped = (quadrant & 1) != 0;
    *sine = (vf)((vu)where(swapped, c, s) ^ ((quadrant & 2) << 30));
    *cosine = (vf)((vu)where(swapped, s, c) ^ (((quadrant + 1) & 2) << 30));
}
INLINE vf vsin(vf x) { vf s, c; vsincos(x, &s, &c); return s; }
INLINE vf vcos(vf x) { vf s, c; vsincos(x, &s, &c); return c; }
INLINE vf vatan2(vf y, vf x) {
    vf small = vmin(vabs(x), vabs(y)), large = vmax(vmax(vabs(x), vabs(y)), splat(1e-37f));
    vi far = small > 0.41421356f * large;  // beyond pi / 8, measure from pi / 4
    vf t = where(far, small - large, small) / where(far, small + large, large), z = t * t;
    vf tail = 1 / 9.f + z * (-1 / 11.f + z * (1 / 13.f + z * (-1 / 15.f)));
    vf angle = t + t * z * (-1 / 3.f + z * (1 / 5.f + z * (-1 / 7.f + z * tail)));
    angle += where(far, splat(PI / 4), splat(0));
    angle = where(vabs(y) > vabs(x), PI / 2 - angle, angle);
    return (vf)((vi)where((vi)x < 0, PI - angle, angle) ^ ((vi)y & INT32_MIN));
}

// The PCG hash (Jarzynski and Olano, 2020), used as Warp uses it, so that both draw the same numbers.
INLINE vu pcg(vu state) {
    vu b = state * 747796405u + 2891336453u, c = ((b >> ((b >> 28) + 4)) ^ b) * 277803737u;
    return (c >> 22) ^ c;
}
INLINE vu rand_init(vi seed, vi offset) { return pcg((vu)seed + pcg((vu)offset)); }
INLINE vi randi(vu *state) { return (vi)(*state = pcg(*state)); }
INLINE vf randf(vu *state) { return to_float((vi)((vu)randi(state) >> 8)) * 0x1p-24f; }  // [0, 1)
INLINE vf randn(vu *state) {
    vf radius = vsqrt(-2.f * vlog(randf(state) + 5.96e-8f));
    return radius * vcos(2 * PI * randf(state));
}
