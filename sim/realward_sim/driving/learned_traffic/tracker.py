"""Follows a planned trajectory, both in the closed loop and in the rollouts that score it."""

import warp as wp

from realward_sim.driving.geometry import in_frame, left_of
from realward_sim.driving.state import Actor, Car
from realward_sim.interfaces.candidates import POINT_SECONDS, POINTS

PREVIEW = 1.0  # s: it picks the acceleration that puts it where the plan will then be
HOLD = -1.5  # m/s², that keeps it at rest

Plan = wp.types.matrix((POINTS + 1, 2), float)  # in the map's frame, from where it was made


@wp.func
def planned_at(plan: wp.ref[Plan], seconds: float) -> wp.vec2:
    """Interpolate a plan's position, `seconds` after it was made."""
    steps = seconds / POINT_SECONDS
    i = wp.min(int(steps), POINTS - 1)
    return wp.lerp(plan[i], plan[i + 1], steps - float(i))


@wp.func
def track(car: wp.ref[Car], me: wp.ref[Actor], plan: wp.ref[Plan], age: float) -> wp.vec2:
    """Return the acceleration and steering angle that follow a plan made `age` seconds ago."""
    due = in_frame(me.direction, planned_at(plan, age + PREVIEW) - me.position)
    distance = wp.where(due[0] > 0.0, wp.length(due), 0.0)
    acceleration = 2.0 * (distance - me.speed * PREVIEW) / (PREVIEW * PREVIEW)
    if distance < 0.5 * me.speed * PREVIEW:  # the plan stops before then
        acceleration = -0.5 * me.speed * me.speed / wp.max(distance, 0.05)
    if distance < 0.08 and me.speed < 0.5:
        acceleration = wp.min(acceleration, HOLD)

    reach, aim, nearer = 1.5 + 0.5 * me.speed, wp.vec2(0.0), float(0.0)
    for i in range(int(age / POINT_SECONDS) + 1, POINTS + 1):
        point = in_frame(me.direction, plan[i] - me.position)
        further = wp.length(point)
        if point[0] > 0.0 and further > nearer:
            aim = wp.lerp(aim, point, wp.min((reach - nearer) / (further - nearer), 1.0))
            nearer = further
            if further >= reach:
                break
    angle = float(me.steering)
    if nearer > 0.5:
        wheelbase = 0.5 * (car.wheelbase[0] + car.wheelbase[1])
        span = wheelbase + 0.5 * (car.understeer[0] + car.understeer[1]) * me.speed * me.speed
        aim = aim + wp.vec2(0.5 * wheelbase, 0.0)
        tangent = wp.clamp(2.0 * span * aim[1] / wp.length_sq(aim), -1.5, 1.5)
        angle = tangent / (1.0 + 0.28 * tangent * tangent)
    return wp.vec2(
        wp.clamp(acceleration, car.acceleration[0], car.acceleration[1]),
        wp.clamp(angle, -car.steering_limit, car.steering_limit),
    )


@wp.func
def plan_of(me: wp.ref[Actor], candidates: wp.array3d[wp.vec2], row: int, which: int) -> Plan:
    """Convert one candidate trajectory from a vehicle's frame to the map's."""
    plan, left = Plan(), left_of(me.direction)
    plan[0] = me.position
    for i in range(POINTS):
        point = candidates[row, which, i]
        plan[i + 1] = me.position + point[0] * me.direction + point[1] * left
    return plan
