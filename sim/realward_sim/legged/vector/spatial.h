// Rigid-body algebra after Featherstone, "Rigid Body Dynamics Algorithms" (2008), a world a lane.
// Spatial quantities are in world axes, about the base's origin, where float32 is most precise.
#pragma once
#include "lanes.h"

#define EACH(i, count) for (int i = 0; i < (count); i++)
#define UNROLLED(i, count) _Pragma("GCC unroll 16") EACH(i, count)
#define APART static __attribute__((noinline))  // called from several places: compiles once

typedef struct { vf x, y, z; } Vector;
typedef struct { Vector x, y, z; } Matrix;  // by columns
typedef struct { vf w; Vector v; } Quaternion;
typedef struct { Vector angular, linear; } Spatial;  // a motion or a force
typedef struct { vf mass; Vector moment; Matrix tensor; } Inertia;  // moment: mass times centre

INLINE Vector add(Vector a, Vector b) { return (Vector){a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE Vector sub(Vector a, Vector b) { return (Vector){a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE Vector scale(vf k, Vector a) { return (Vector){k * a.x, k * a.y, k * a.z}; }
INLINE vf dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE Vector cross(Vector a, Vector b) {
    return (Vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
INLINE Vector times(Matrix m, Vector a) {
    return add(add(scale(a.x, m.x), scale(a.y, m.y)), scale(a.z, m.z));
}
INLINE Vector transposed_times(Matrix m, Vector a) {
    return (Vector){dot(m.x, a), dot(m.y, a), dot(m.z, a)};
}

INLINE Quaternion product(Quaternion a, Quaternion b) {
    Vector v = add(add(scale(a.w, b.v), scale(b.w, a.v)), cross(a.v, b.v));
    return (Quaternion){a.w * b.w - dot(a.v, b.v), v};
}
INLINE Quaternion normalised(Quaternion q) {
    vf k = 1.f / vsqrt(q.w * q.w + dot(q.v, q.v));
    return (Quaternion){k * q.w, scale(k, q.v)};
}
INLINE Quaternion turn(Vector axis, vf angle) {
    vf sine, cosine;
    vsincos(0.5f * angle, &sine, &cosine);
    return (Quaternion){cosine, scale(sine, axis)};
}
INLINE Matrix matrix_of(Quaternion q) {
    vf w = q.w, x = q.v.x, y = q.v.y, z = q.v.z;
    return (Matrix){
        {1.f - 2.f * (y * y + z * z), 2.f * (x * y + w * z), 2.f * (x * z - w * y)},
        {2.f * (x * y - w * z), 1.f - 2.f * (x * x + z * z), 2.f * (y * z + w * x)},
        {2.f * (x * z + w * y), 2.f * (y * z - w * x), 1.f - 2.f * (x * x + y * y)},
    };
}

INLINE Spatial plus(Spatial a, Spatial b) {
    return (Spatial){add(a.angular, b.angular), add(a.linear, b.linear)};
}
INLINE Spatial scaled(vf k, Spatial a) { return (Spatial){scale(k, a.angular), scale(k, a.linear)}; }
INLINE vf power(Spatial a, Spatial b) { return dot(a.angular, b.angular) + dot(a.linear, b.linear); }
INLINE Vector at_point(Spatial motion, Vector point) {
    return add(motion.linear, cross(motion.angular, point));
}
INLINE Spatial cross_motion(Spatial a, Spatial b) {
    Vector linear = add(cross(a.angular, b.linear), cross(a.linear, b.angular));
    return (Spatial){cross(a.angular, b.angular), linear};
}
INLINE Spatial cross_force(Spatial a, Spatial f) {
    Vector angular = add(cross(a.angular, f.angular), cross(a.linear, f.linear));
    return (Spatial){angular, cross(a.angular, f.linear)};
}

INLINE Spatial momentum(const Inertia *body, Spatial motion) {
    return (Spatial){
        add(times(body->tensor, motion.angular), cross(body->moment, motion.linear)),
        sub(scale(body->mass, motion.linear), cross(body->moment, motion.angular)),
    };
}
INLINE void absorb(Inertia *whole, const Inertia *part) {
    EACH(i, (int)(sizeof(Inertia) / sizeof(vf))) ((vf *)whole)[i] += ((const vf *)part)[i];
}

// The inertia of a body at `centre`, whose tensor is `own` in the axes `r`.
INLINE Inertia placed(vf mass, Vector centre, Matrix own, Matrix r) {
    Vector h = scale(mass, centre);
    Vector x = times(r, times(own, (Vector){r.x.x, r.y.x, r.z.x}));
    Vector y = times(r, times(own, (Vector){r.x.y, r.y.y, r.z.y}));
    Vector z = times(r, times(own, (Vector){r.x.z, r.y.z, r.z.z}));
    Matrix tensor = {sub(x, scale(centre.x, h)), sub(y, scale(centre.y, h)), sub(z, scale(centre.z, h))};
    vf reach = dot(h, centre);
    tensor.x.x += reach, tensor.y.y += reach, tensor.z.z += reach;
    return (Inertia){mass, h, tensor};
}
