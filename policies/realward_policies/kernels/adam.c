// A step of Adam on a group of weights, with their gradient's norm limited first.
#include "lanes.h"

typedef struct { float *weight, *gradient, *mean, *square; int64_t step, size; } Moments;

// Moments that decay to subnormal numbers would slow some CPUs a hundredfold.
INLINE vf flushed(vf x) { return where(vabs(x) < 1e-36f, splat(0), x); }

static float norm_of(const Moments *all, int count) {
    double total = 0;
    for (const Moments *m = all; m < all + count; m++)
        for (int64_t start = 0; start < m->size; start += 4096) {
            vf sum = splat(0);
            for (int64_t at = start; at < m->size && at < start + 4096; at += LANES) {
                vf gradient = load_some(m->gradient + at, m->size - at);
                sum += gradient * gradient;
            }
            total += vsum(sum);
        }
    return __builtin_sqrt(total);
}

// Each of the `jobs` does a share of every tensor. A `max_norm` of 0 sets no limit.
KERNEL(adam, const Moments *all; int count; int jobs; double rate; double beta1; double beta2;
       float epsilon; double decay; float max_norm;) {
    float gain = a->max_norm ? a->max_norm / (norm_of(a->all, a->count) + 1e-6f) : 1;
    gain = gain > 1 ? 1 : gain;
    const float kept = 1 - a->rate * a->decay, epsilon = a->epsilon;
    const float fresh1 = 1 - a->beta1, beta2 = a->beta2, fresh2 = 1 - a->beta2;
    for (const Moments *each = a->all; each < a->all + a->count; each++) {
        const Moments m = *each;
        const float rate = a->rate / (1 - __builtin_pow(a->beta1, m.step));
        const float unbiased = 1 / __builtin_sqrt(1 - __builtin_pow(a->beta2, m.step));
        const int64_t vectors = (m.size + LANES - 1) / LANES;
        for (int64_t v = vectors * first / a->jobs; v < vectors * last / a->jobs; v++) {
            int64_t at = v * LANES, left = m.size - at;
            vf gradient = gain * load_some(m.gradient + at, left), mean = load_some(m.mean + at, left);
            vf square = flushed(beta2 * load_some(m.square + at, left) + fresh2 * gradient * gradient);
            mean = flushed(mean + fresh1 * (gradient - mean));
            vf change = rate * mean / (vsqrt(square) * unbiased + epsilon);
            store_some(m.weight + at, kept * load_some(m.weight + at, left) - change, left);
            store_some(m.mean + at, mean, left), store_some(m.square + at, square, left);
        }
    }
}
