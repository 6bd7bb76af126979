// MuJoCo's Newton solver (Todorov, "Convex and analytically-invertible dynamics with contacts and
// constraints", 2014), for legs that meet only at the base and touch only the ground.
#pragma once
#include "spatial.h"

#define JOINTS (LEGS * LINKS)
#define DOFS (6 + JOINTS)      // the base's linear and angular ones in world axes, then the joints'
#define CHAIN (6 + LINKS)      // the degrees of freedom that move one foot
#define DOF(leg, i) ((i) < 6 ? (i) : (leg) * LINKS + (i))
#define CONTACTS (LEGS * SPHERES)
#define ROWS (4 * CONTACTS + JOINTS)  // the edges of each friction pyramid, then the joints' limits

// The lower triangle of a symmetric matrix in which no leg meets another. Row DOF(leg, i) has the
// columns DOF(leg, 0) to DOF(leg, i).
typedef struct { vf rows[DOFS][CHAIN]; } Arrow;

typedef struct {
    Vector contacts[CONTACTS][CHAIN];  // the Jacobian of each contact point
    vf friction[CONTACTS];
    vf sides[JOINTS];                  // 1 if the lower limit is the nearer, else -1
    vf weights[ROWS], wanted[ROWS];    // MuJoCo's D, 0 if the row is open, and its aref
} Constraints;

INLINE vf inner(const vf *a, const vf *b) {
    vf sum = {0};
    EACH(i, DOFS) sum += a[i] * b[i];
    return sum;
}

APART void multiply(const Arrow *restrict m, const vf *restrict x, vf *restrict product) {
    UNROLLED(i, 6) {
        product[i] = m->rows[i][i] * x[i];
        UNROLLED(j, i) product[i] += m->rows[i][j] * x[j], product[j] += m->rows[i][j] * x[i];
    }
    EACH(leg, LEGS) UNROLLED(k, LINKS) {
        const int i = DOF(leg, 6 + k);
        product[i] = m->rows[i][6 + k] * x[i];
        UNROLLED(j, 6 + k) {
            product[i] += m->rows[i][j] * x[DOF(leg, j)];
            product[DOF(leg, j)] += m->rows[i][j] * x[i];
        }
    }
}

INLINE void eliminate(Arrow *restrict m, vf *restrict x, int leg, int k) {
    vf *row = m->rows[DOF(leg, k)], inverse = 1.f / row[k];
    UNROLLED(before, k) {
        const int i = k - 1 - before;
        vf factor = row[i] * inverse;
        UNROLLED(j, i + 1) m->rows[DOF(leg, i)][j] -= factor * row[j];
        x[DOF(leg, i)] -= factor * x[DOF(leg, k)];
        row[i] = factor;
    }
    x[DOF(leg, k)] *= inverse;
}

// Replaces x with the solution of m y = x, from the feet inwards, which fills nothing in. Spoils m.
APART void solve(Arrow *restrict m, vf *restrict x) {
    EACH(leg, LEGS) UNROLLED(k, LINKS) eliminate(m, x, leg, CHAIN - 1 - k);
    UNROLLED(k, 6) eliminate(m, x, 0, 5 - k);
    UNROLLED(i, 6) UNROLLED(j, i) x[i] -= m->rows[i][j] * x[j];
    EACH(leg, LEGS) UNROLLED(k, LINKS) UNROLLED(j, 6 + k) {
        x[DOF(leg, 6 + k)] -= m->rows[DOF(leg, 6 + k)][j] * x[DOF(leg, j)];
    }
}

// rows = J x
APART void project(const Constraints *restrict c, const vf *restrict x, vf *restrict rows) {
    EACH(n, CONTACTS) {
        Vector point = {0};
        UNROLLED(i, CHAIN) point = add(point, scale(x[DOF(n / SPHERES, i)], c->contacts[n][i]));
        vf along = c->friction[n] * point.x, across = c->friction[n] * point.y, *edge = rows + 4 * n;
        edge[0] = point.z + along, edge[1] = point.z - along;
        edge[2] = point.z + across, edge[3] = point.z - across;
    }
    EACH(j, JOINTS) rows[4 * CONTACTS + j] = c->sides[j] * x[6 + j];
}

// Sets the rows' forces, which push where the acceleration falls short, and adds J' forces to total.
APART void push(const Constraints *restrict c, const vf *excess, vf *restrict forces, vf *restrict total) {
    EACH(r, ROWS) forces[r] = -c->weights[r] * vmin(splat(0), excess[r]);
    EACH(n, CONTACTS) {
        const vf *f = forces + 4 * n, mu = c->friction[n];
        Vector force = {mu * (f[0] - f[1]), mu * (f[2] - f[3]), f[0] + f[1] + f[2] + f[3]};
        UNROLLED(i, CHAIN) total[DOF(n / SPHERES, i)] += dot(force, c->contacts[n][i]);
    }
    EACH(j, JOINTS) total[6 + j] += c->sides[j] * forces[4 * CONTACTS + j];
}

// Adds J' D J, over the rows that push.
APART void add_curvature(const Constraints *restrict c, const vf *excess, Arrow *restrict hessian) {
    vf active[ROWS];
    EACH(r, ROWS) active[r] = where(excess[r] < 0.f, c->weights[r], splat(0));
    EACH(n, CONTACTS) {
        const vf *d = active + 4 * n, mu = c->friction[n];
        vf xx = mu * mu * (d[0] + d[1]), xz = mu * (d[0] - d[1]), zz = d[0] + d[1] + d[2] + d[3];
        vf yy = mu * mu * (d[2] + d[3]), yz = mu * (d[2] - d[3]);
        UNROLLED(i, CHAIN) {
            Vector p = c->contacts[n][i];
            Vector weighted = {xx * p.x + xz * p.z, yy * p.y + yz * p.z, xz * p.x + yz * p.y + zz * p.z};
            vf *row = hessian->rows[DOF(n / SPHERES, i)];
            UNROLLED(j, i + 1) row[j] += dot(weighted, c->contacts[n][j]);
        }
    }
    EACH(j, JOINTS) hessian->rows[6 + j][6 + j % LINKS] += active[4 * CONTACTS + j];
}

// Sets excess = J acceleration - aref, and returns twice the constraints' cost.
APART vf penalty(const Constraints *restrict c, const vf *acceleration, vf *restrict excess) {
    vf cost = {0};
    project(c, acceleration, excess);
    EACH(r, ROWS) {
        excess[r] -= c->wanted[r];
        cost += c->weights[r] * excess[r] * vmin(splat(0), excess[r]);
    }
    return cost;
}

// The step length at which the cost's slope is 0. The slope rises, in straight pieces, from `slope`
// and `curvature` plus the rows' parts: so Newton's method, held between the lengths already tried.
INLINE vf line_search(const vf *weights, const vf *excess, const vf *change, vf slope, vf curvature) {
    vf length = splat(1), low = splat(0), high = splat(1e6f);
    EACH(trial, LINE_SEARCH_ITERATIONS) {
        vf first = slope + length * curvature, second = curvature + 1e-30f;
        EACH(r, ROWS) {
            vf there = excess[r] + length * change[r];
            vf weighted = where(there < 0.f, weights[r] * change[r], splat(0));
            first += weighted * there, second += weighted * change[r];
        }
        low = where(first < 0.f, length, low), high = where(first < 0.f, high, length);
        vf next = length - first / second;
        length = where((next >= low) & (next <= high), next, 0.5f * (low + high));
    }
    return length;
}

// Takes `acceleration` from its warm start to the solution, sets the rows' `forces`, and adds their
// effect to `force`. Every lane takes every iteration, so no world depends on its neighbours.
APART void constrain(const Arrow *mass, const Constraints *c, vf *force, vf *acceleration, vf *forces) {
    vf unconstrained[DOFS], gap[DOFS], inertial[DOFS], excess[ROWS], change[ROWS];
    Arrow hessian = *mass;
    EACH(i, DOFS) unconstrained[i] = force[i];
    solve(&hessian, unconstrained);
    EACH(i, DOFS) gap[i] = acceleration[i] - unconstrained[i];
    multiply(mass, gap, inertial);  // from here on, M acceleration - force
    vi warm = inner(gap, inertial) + penalty(c, acceleration, excess) <= penalty(c, unconstrained, change);
    EACH(i, DOFS) acceleration[i] = where(warm, acceleration[i], unconstrained[i]);
    EACH(i, DOFS) inertial[i] = where(warm, inertial[i], splat(0));
    EACH(r, ROWS) excess[r] = where(warm, excess[r], change[r]);

    EACH(iteration, SOLVER_ITERATIONS) {
        vf search[DOFS], moved[DOFS];
        EACH(i, DOFS) search[i] = -inertial[i];
        push(c, excess, forces, search);
        hessian = *mass;
        add_curvature(c, excess, &hessian);
        solve(&hessian, search);
        multiply(mass, search, moved);
        project(c, search, change);
        vf length = line_search(c->weights, excess, change, inner(search, inertial), inner(search, moved));
        EACH(i, DOFS) acceleration[i] += length * search[i], inertial[i] += length * moved[i];
        EACH(r, ROWS) excess[r] += length * change[r];
    }
    push(c, excess, forces, force);
}
