// One mj_step of mjcf.training_model on a plane, for LANES worlds at once. It follows MuJoCo's
// "Computation" chapter: soft contacts with pyramidal cones, and the implicitfast integrator.
// engine.py sets LEGS, the LINKS of a leg, the SPHERES of a foot, and the solver's iterations.
#include "solver.h"

// A block of worlds' parameters. engine.py packs them in this order.
typedef struct { vf mass; Vector centre; Matrix tensor; } Body;  // in the link's own frame
typedef struct { vf low, high, width, stiffness, damping, inverse_mass; } Softness;  // from solimp and solref
typedef struct {
    Vector offset, axis;  // from the parent's origin
    vf armature, damping, spring, rest, gain, kp, kd, least_torque, most_torque, low, high;
    Softness limit;
} Hinge;
typedef struct { Vector centre; vf radius, friction; Softness softness; } Sphere;
typedef struct { Body bodies[1 + JOINTS]; Hinge hinges[JOINTS]; Sphere spheres[CONTACTS]; Vector soles[LEGS]; } Robot;

typedef struct { vf qpos[7 + JOINTS], qvel[DOFS], warm_start[DOFS], ctrl[JOINTS]; } State;
typedef struct { Vector feet[LEGS], foot_velocities[LEGS], knees[LEGS]; vf touch[LEGS], torques[JOINTS]; } Sensors;

// A link's frame and motion. `drift` is its acceleration if no degree of freedom accelerates, with
// gravity as an upward part.
typedef struct { Vector origin; Quaternion turned; Matrix axes; Spatial velocity, drift; } Frame;

#define VECTOR(values) (*(Vector *)(values))

// Sets a link's inertia, and the force that its drift takes.
APART void weigh(const Body *body, const Frame *frame, Inertia *inertia, Spatial *bias) {
    Vector centre = add(frame->origin, times(frame->axes, body->centre));
    *inertia = placed(body->mass, centre, body->tensor, frame->axes);
    Spatial turning = cross_force(frame->velocity, momentum(inertia, frame->velocity));
    *bias = plus(momentum(inertia, frame->drift), turning);
}

// Sets rows' weight and, but for its damping, their wanted acceleration, `distance` from touching.
APART void soften(const Softness *s, vf distance, vf *weight, vf *wanted) {
    vf x = vmin(splat(1), vabs(distance) / s->width);
    vf share = where(x <= 0.5f, 2.f * x * x, 1.f - 2.f * (1.f - x) * (1.f - x));
    vf impedance = s->low + share * (s->high - s->low);
    *weight = where(distance < 0.f, impedance / ((1.f - impedance) * s->inverse_mass), splat(0));
    *wanted = -s->stiffness * impedance * distance;
}

INLINE void put(vf *row, Spatial force) { VECTOR(row) = force.linear, VECTOR(row + 3) = force.angular; }

// Sets the Jacobians and rows of a foot's spheres, given the motion that each of the leg's joints makes.
APART void touch_ground(const Robot *robot, int leg, const Frame *foot, const Spatial *hinges, vf height, Constraints *c) {
    const vf zero = splat(0), one = splat(1);
    for (int n = leg * SPHERES; n < (leg + 1) * SPHERES; n++) {
        const Sphere *sphere = &robot->spheres[n];
        Vector p = add(foot->origin, times(foot->axes, sphere->centre)), *jacobian = c->contacts[n];
        vf distance = height + p.z - sphere->radius, weight, wanted;
        p.z -= sphere->radius + 0.5f * distance;  // midway between the two surfaces
        jacobian[0] = (Vector){one, zero, zero}, jacobian[3] = (Vector){zero, -p.z, p.y};
        jacobian[1] = (Vector){zero, one, zero}, jacobian[4] = (Vector){p.z, zero, -p.x};
        jacobian[2] = (Vector){zero, zero, one}, jacobian[5] = (Vector){-p.y, p.x, zero};
        EACH(k, LINKS) jacobian[6 + k] = at_point(hinges[k], p);
        c->friction[n] = sphere->friction;
        soften(&sphere->softness, distance, &weight, &wanted);
        EACH(edge, 4) c->weights[4 * n + edge] = weight, c->wanted[4 * n + edge] = wanted;
    }
}

// Sets the mass matrix (by composite bodies), the force of gravity and of motion (by Newton and
// Euler), the contacts, and the sensors of position and velocity.
APART void articulate(const Robot *robot, const State *s, const Frame *base, Arrow *mass, vf *force, Constraints *c, Sensors *sensed) {
    Inertia whole, inertias[LINKS];
    Spatial total, biases[LINKS], motions[LINKS];
    weigh(&robot->bodies[0], base, &whole, &total);
    EACH(leg, LEGS) {
        Frame link = *base;
        EACH(k, LINKS) {
            const int j = leg * LINKS + k;
            const Hinge *hinge = &robot->hinges[j];
            Vector axis = times(link.axes, hinge->axis);
            link.origin = add(link.origin, times(link.axes, hinge->offset));
            link.turned = product(link.turned, turn(hinge->axis, s->qpos[7 + j]));
            link.axes = matrix_of(link.turned);
            motions[k] = (Spatial){axis, cross(link.origin, axis)};
            Spatial gained = scaled(s->qvel[6 + j], motions[k]);
            link.drift = plus(link.drift, cross_motion(link.velocity, gained));
            link.velocity = plus(link.velocity, gained);
            weigh(&robot->bodies[1 + j], &link, &inertias[k], &biases[k]);
            if (k == KNEE) sensed->knees[leg] = add(VECTOR(s->qpos), link.origin);
        }
        Vector sole = add(link.origin, times(link.axes, robot->soles[leg]));
        sensed->feet[leg] = add(VECTOR(s->qpos), sole);
        sensed->foot_velocities[leg] = add(VECTOR(s->qvel), at_point(link.velocity, sole));
        touch_ground(robot, leg, &link, motions, s->qpos[2], c);
        for (int k = LINKS - 1; k >= 0; k--) {
            const int j = leg * LINKS + k;
            Spatial moved = momentum(&inertias[k], motions[k]), *parent = k ? &biases[k - 1] : &total;
            put(mass->rows[6 + j], moved);
            EACH(i, k + 1) mass->rows[6 + j][6 + i] = power(motions[i], moved);
            mass->rows[6 + j][6 + k] += robot->hinges[j].armature;
            force[6 + j] = -power(motions[k], biases[k]);
            absorb(k ? &inertias[k - 1] : &whole, &inertias[k]);
            *parent = plus(*parent, biases[k]);
        }
    }
    put(force, scaled(splat(-1), total));
    EACH(i, 6) {
        vf unit[6] = {0};
        unit[i] = splat(1);
        put(mass->rows[i], momentum(&whole, (Spatial){VECTOR(unit + 3), VECTOR(unit)}));
    }
}

APART void advance(const Robot *robot, State *s, Sensors *sensed, float seconds, float gravity) {
    // No force depends on the base's linear velocity, so the frames move without it.
    Frame base = {.turned = normalised(*(Quaternion *)(s->qpos + 3)), .drift.linear.z = splat(gravity)};
    base.axes = matrix_of(base.turned);
    base.velocity.angular = times(base.axes, VECTOR(s->qvel + 3));
    Arrow mass = {0};
    Constraints c;
    vf force[DOFS], velocity[DOFS], damping[JOINTS], rows[ROWS];
    articulate(robot, s, &base, &mass, force, &c, sensed);

    EACH(j, JOINTS) {
        const Hinge *hinge = &robot->hinges[j];
        vf angle = s->qpos[7 + j], speed = s->qvel[6 + j];
        vf asked = hinge->gain * s->ctrl[j] - hinge->kp * angle - hinge->kd * speed;
        sensed->torques[j] = vmin(hinge->most_torque, vmax(hinge->least_torque, asked));
        force[6 + j] += sensed->torques[j] - hinge->damping * speed - hinge->spring * (angle - hinge->rest);
        vi within = (asked > hinge->least_torque) & (asked < hinge->most_torque);
        damping[j] = hinge->damping + where(within, hinge->kd, splat(0));
        vf above = angle - hinge->low, below = hinge->high - angle;
        c.sides[j] = where(above < below, splat(1), splat(-1));
        soften(&hinge->limit, vmin(above, below), &c.weights[4 * CONTACTS + j], &c.wanted[4 * CONTACTS + j]);
    }
    EACH(i, DOFS) velocity[i] = s->qvel[i];
    VECTOR(velocity + 3) = base.velocity.angular;
    project(&c, velocity, rows);
    EACH(r, 4 * CONTACTS) c.wanted[r] -= robot->spheres[r / 4].softness.damping * rows[r];
    EACH(j, JOINTS) c.wanted[4 * CONTACTS + j] -= robot->hinges[j].limit.damping * rows[4 * CONTACTS + j];

    // MuJoCo keeps the base's angular velocity and acceleration in its own axes.
    VECTOR(s->warm_start + 3) = times(base.axes, VECTOR(s->warm_start + 3));
    constrain(&mass, &c, force, s->warm_start, rows);
    VECTOR(s->warm_start + 3) = transposed_times(base.axes, VECTOR(s->warm_start + 3));
    EACH(leg, LEGS) sensed->touch[leg] = splat(0);
    EACH(r, 4 * CONTACTS) sensed->touch[r / (4 * SPHERES)] += rows[r];

    EACH(j, JOINTS) mass.rows[6 + j][6 + j % LINKS] += seconds * damping[j];  // which is implicit
    solve(&mass, force);
    VECTOR(force + 3) = transposed_times(base.axes, VECTOR(force + 3));
    EACH(i, DOFS) s->qvel[i] += seconds * force[i];
    EACH(i, 3) s->qpos[i] += seconds * s->qvel[i];
    EACH(j, JOINTS) s->qpos[7 + j] += seconds * s->qvel[6 + j];
    Vector spin = VECTOR(s->qvel + 3);
    vf rate = vsqrt(dot(spin, spin)) + 1e-15f;
    *(Quaternion *)(s->qpos + 3) = product(base.turned, turn(scale(1.f / rate, spin), seconds * rate));
}

#define WIDTH(values) ((int)(sizeof(values) / sizeof(vf)))
#define READ(values, from) EACH(i, WIDTH(values)) values[i] = load_rows(from + world * WIDTH(values) + i, WIDTH(values), last - world)
#define WRITE(values, to) EACH(i, WIDTH(values)) store_rows(to + world * WIDTH(values) + i, WIDTH(values), ((vf *)&values)[i], last - world)

KERNEL(step, const float *robots; float *qpos; float *qvel; float *qacc_warmstart; const float *ctrl;
       float *sensordata; float seconds; float gravity; int steps;) {
    for (int world = first; world < last; world += LANES) {
        State s;
        Sensors sensed = {0};
        READ(s.qpos, a->qpos); READ(s.qvel, a->qvel); READ(s.warm_start, a->qacc_warmstart); READ(s.ctrl, a->ctrl);
        EACH(n, a->steps) advance((const Robot *)a->robots + world / LANES, &s, &sensed, a->seconds, a->gravity);
        WRITE(s.qpos, a->qpos); WRITE(s.qvel, a->qvel); WRITE(s.warm_start, a->qacc_warmstart); WRITE(sensed, a->sensordata);
    }
}
