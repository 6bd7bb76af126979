// Terms of a loss, one for each row, together with their slopes: the derivatives by their inputs.
#include "lanes.h"

// The log-density of independent normals whose `log_std` is the same in every row.
KERNEL(normal, const float *action; const float *mean; const float *log_std; int width;
       float *value; float *by_mean; float *by_log_std;) {
    const int width = a->width;
    float inverse[width], constant = 0;
    for (int i = 0; i < width; i++)
        inverse[i] = __builtin_expf(-a->log_std[i]), constant -= a->log_std[i] + 0.918938533f;
    for (int64_t row = first; row < last; row++) {
        float sum = 0;
        for (int64_t i = 0, at = row * width; i < width; i++, at++) {
            float distance = (a->action[at] - a->mean[at]) * inverse[i];
            a->by_mean[at] = distance * inverse[i], a->by_log_std[at] = distance * distance - 1;
            sum += distance * distance;
        }
        a->value[row] = constant - 0.5f * sum;
    }
}

// PPO's objective, with the ratio clipped to `low` and `high`.
KERNEL(clipped, const float *log_ratio; const float *advantage; float low; float high;
       float *value; float *by_log_ratio;) {
    for (int row = first; row < last; row += LANES) {
        vf ratio = vexp(load_some(a->log_ratio + row, last - row));
        vf advantage = load_some(a->advantage + row, last - row);
        vf free = ratio * advantage, held = vclamp(ratio, a->low, a->high) * advantage;
        store_some(a->value + row, where(held < free, held, free), last - row);
        store_some(a->by_log_ratio + row, where(held < free, splat(0), free), last - row);
    }
}

// In float32 the log-gamma terms of a narrow Beta distribution would cancel to noise.
#define HALF (LANES / 2)
typedef double vd __attribute__((vector_size(8 * HALF)));
typedef uint64_t bits __attribute__((vector_size(8 * HALF)));
typedef struct { vd log, digamma, trigamma; } Gamma;

static __attribute__((noinline)) vd logarithm(vd x) {
    bits twos = ((bits)x + 0x00095f6200000000) >> 52;  // leaves a factor from sqrt(1/2) to sqrt(2)
    vd m = (vd)((bits)x - ((twos - 1023) << 52)), s = (m - 1) / (m + 1), z = s * s, series = 0 * x;
    _Pragma("GCC unroll 9") for (int odd = 17; odd > 0; odd -= 2) series = series * z + 2.0 / odd;
    return ((vd)(twos | 0x4330000000000000) - (0x1p52 + 1023)) * 0.6931471805599453 + s * series;
}

// Stirling's series at x + 6, brought back by the product of x to x + 5 and its two derivatives.
static __attribute__((noinline)) Gamma gamma_of(vd x) {
    vd product = x, first = 0 * x + 1, second = 0 * x;
    for (int i = 1; i < 6; i++)
        second = second * (x + i) + 2 * first, first = first * (x + i) + product, product *= x + i;
    vd z = x + 6, log_z = logarithm(z), r = 1 / z, q = r * r, inverse = 1 / product;
    return (Gamma){
        (z - 0.5) * log_z - z + 0.9189385332046727 - logarithm(product)
            + r * (1 / 12. - q * (1 / 360. - q * (1 / 1260. - q * (1 / 1680.)))),
        log_z - 0.5 * r - q * (1 / 12. - q * (1 / 120. - q * (1 / 252. - q * (1 / 240.)))) - first * inverse,
        r + 0.5 * q + r * q * (1 / 6. - q * (1 / 30. - q * (1 / 42. - q * (1 / 30.))))
            + (first * first * inverse - second) * inverse};
}

// Beta distributions over -1 to 1, with each row's alphas and then its betas in `outputs`. It gives
// the log-density of `action`, or the entropy if that is null.
KERNEL(beta, const float *outputs; const float *action; int width; double edge; float *value;
       float *by_outputs;) {
    const int width = a->width;
    for (int64_t top = first; top < last; top += HALF) {
        const int count = last - top < HALF ? last - top : HALF;
        vd sum = {0};
        for (int i = 0; i < width; i++) {
            vd alpha, beta, share, by_alpha, by_beta;
            for (int lane = 0; lane < HALF; lane++) {
                int64_t row = top + (lane < count ? lane : 0), at = 2 * row * width + i;
                double x = a->action ? (a->action[row * width + i] + 1.0) / 2 : 0.5;
                alpha[lane] = a->outputs[at], beta[lane] = a->outputs[at + width];
                share[lane] = x < a->edge ? a->edge : x > 1 - a->edge ? 1 - a->edge : x;
            }
            Gamma one = gamma_of(alpha), other = gamma_of(beta), both = gamma_of(alpha + beta);
            vd log_scale = one.log + other.log - both.log + 0.6931471805599453;
            if (a->action) {
                vd below = logarithm(share), above = logarithm(1 - share);
                sum += (alpha - 1) * below + (beta - 1) * above - log_scale;
                by_alpha = below - one.digamma + both.digamma;
                by_beta = above - other.digamma + both.digamma;
            } else {
                vd excess = alpha + beta - 2;
                sum += log_scale - (alpha - 1) * one.digamma - (beta - 1) * other.digamma + excess * both.digamma;
                by_alpha = excess * both.trigamma - (alpha - 1) * one.trigamma;
                by_beta = excess * both.trigamma - (beta - 1) * other.trigamma;
            }
            for (int lane = 0; lane < count; lane++) {
                float *slopes = a->by_outputs + 2 * (top + lane) * width + i;
                slopes[0] = by_alpha[lane], slopes[width] = by_beta[lane];
            }
        }
        for (int lane = 0; lane < count; lane++) a->value[top + lane] = sum[lane];
    }
}

// action = tanh(mean + exp(log_std) * noise) and its log-density. A row of `outputs` has its means
// and then its log deviations, which are held between `low` and `high`. The gradient of `outputs`
// is that of the action times `by_action`, plus that of the log-density times `by_log_prob`.
KERNEL(squashed, const float *outputs; const float *noise; int width; float low; float high;
       float floor; float *action; float *log_prob; float *by_action; float *by_log_prob;) {
    const int width = a->width;
    for (int64_t row = first; row < last; row += LANES) {
        const int count = last - row;
        vf sum = splat(0);
        for (int i = 0; i < width; i++) {
            int64_t at = row * width + i, mean_at = at + row * width, std_at = mean_at + width;
            vf noise = load_rows(a->noise + at, width, count);
            vf given = load_rows(a->outputs + std_at, 2 * width, count);
            vf log_std = vclamp(given, a->low, a->high), offset = vexp(log_std) * noise;
            vf action = vtanh(load_rows(a->outputs + mean_at, 2 * width, count) + offset);
            vf slope = 1.f - action * action, bend = 2.f * action * slope / (slope + a->floor);
            sum -= log_std + vlog(slope + a->floor) + 0.5f * noise * noise + 0.918938533f;
            vf free = where(given == log_std, splat(1), splat(0));
            store_rows(a->action + at, width, action, count);
            store_rows(a->by_action + mean_at, 2 * width, slope, count);
            store_rows(a->by_action + std_at, 2 * width, free * slope * offset, count);
            store_rows(a->by_log_prob + mean_at, 2 * width, bend, count);
            store_rows(a->by_log_prob + std_at, 2 * width, free * (bend * offset - 1.f), count);
        }
        store_some(a->log_prob + row, sum, count);
    }
}
