"""Hazards for the car: each is triggered once it is due and the scene allows it."""

import warp as wp

from realward_hardware.roads.road_map import NONE, RED
from realward_sim.driving.geometry import in_frame, same_level, uniform
from realward_sim.driving.paths import on_route, signal_state, stop_line
from realward_sim.driving.pedestrians import start_crossing
from realward_sim.driving.right_of_way import conflict_between
from realward_sim.driving.spawning import put_pedestrian
from realward_sim.driving.state import (
    ABSENT,
    CROSSING_PEDESTRIAN,
    CUT_IN,
    FAR,
    HARD_BRAKE,
    RED_LIGHT_RUNNER,
    RULES,
    VEHICLE,
    Actor,
    Sim,
    World,
)
from realward_sim.driving.traffic import change_lane, lane_beside

REST_SECONDS = 5.0  # at least, between two hazards
LEAST_SPEED = 2.0  # m/s, of the car
RUNNER_ACCELERATION = 3.0  # m/s²


@wp.func
def schedule(sim: wp.ref[Sim], world: wp.ref[World], hazard: int, least_share: float) -> None:
    """Draw the distance along the route at which a hazard is next due."""
    spacing = sim.options.hazard_spacing[hazard]
    due = world.completed + spacing * uniform(world, least_share, least_share + 1.0)
    world.hazard_due[hazard] = wp.where(spacing > 0.0, due, FAR)


@wp.func
def is_available(other: wp.ref[Actor]) -> bool:
    """Return whether an actor is a rule-based vehicle that is in no hazard yet."""
    return other.kind == VEHICLE and other.driver == RULES and other.hazard == NONE


@wp.func
def cut_in(sim: wp.ref[Sim], car: wp.ref[Actor], other: wp.ref[Actor]) -> bool:
    """Try to make a vehicle just ahead in the next lane pull in without looking."""
    place = in_frame(car.direction, other.position - car.position)
    gap = place[0] - car.half[0] - other.half[0] - 1.5 * wp.max(car.speed - other.speed, 0.0)
    if gap < 2.0 or gap > 10.0 or other.speed < LEAST_SPEED:
        return False
    beside = lane_beside(sim, other, place[1] < 0.0)
    if beside == NONE or sim.points[beside].lane != car.lane:
        return False
    change_lane(sim, other, beside)
    other.hazard = CUT_IN
    other.hazard_seconds = 3.0
    return True


@wp.func
def hard_brake(world: wp.ref[World], car: wp.ref[Actor], other: wp.ref[Actor]) -> bool:
    """Try to make the car's leader brake to a stop, and stand for a moment."""
    if other.slot != car.leader or car.gap > 10.0 + 2.0 * car.speed or other.speed < 4.0:
        return False
    other.hazard = HARD_BRAKE
    other.hazard_seconds = other.speed / 6.0 + uniform(world, 1.0, 4.0)
    return True


@wp.func
def run_red_light(
    sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor], other: wp.ref[Actor]
) -> bool:
    """Try to make the first vehicle at a red light set off, timed to cross the car's path."""
    if car.ticket == FAR or other.junction != car.junction or other.gap < 5.0 - other.way_along:
        return False
    signal, _ = stop_line(sim, world, other, 0.0, 3.0 - other.way_along)
    mine, theirs = (
        conflict_between(sim, car.way, other.way),
        conflict_between(sim, other.way, car.way),
    )
    if signal == NONE or mine == NONE or signal_state(sim, world, signal) != RED:
        return False
    car_seconds = (sim.conflicts[mine].enter - car.way_along) / car.speed
    distance = wp.max(sim.conflicts[theirs].enter - other.way_along, 0.0)
    final = wp.sqrt(other.speed * other.speed + 2.0 * RUNNER_ACCELERATION * distance)
    if car_seconds < 2.0 or wp.abs((final - other.speed) / RUNNER_ACCELERATION - car_seconds) > 0.7:
        return False
    other.hazard = RED_LIGHT_RUNNER
    other.hazard_seconds = car_seconds + 4.0
    other.max_acceleration = RUNNER_ACCELERATION
    other.pace = 1.05
    return True


@wp.func
def pedestrian_crossing(
    sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor], walker: wp.ref[Actor]
) -> bool:
    """Try to spawn a pedestrian at the kerb, heading for where the car will be."""
    if walker.kind != ABSENT and walker.hazard != NONE:
        return False
    distance = (
        car.half[0] + 4.0 + car.speed * uniform(world, 1.2, 2.5) + car.speed * car.speed / 14.0
    )
    spot = on_route(sim, world.route, world.progress + distance)
    here = sim.points[spot.point]
    if sim.lanes[here.lane].junction != NONE or distance > 60.0:
        return False
    if not put_pedestrian(sim, world, walker, spot.point, uniform(world, 0.0, 1.0) < 0.5):
        return False
    walker.pace = wp.clamp(wp.abs(walker.offset) * car.speed / (distance - car.half[0]), 1.0, 3.5)
    start_crossing(walker, spot.direction)
    return True


@wp.func
def try_hazard(sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor], hazard: int) -> bool:
    """Start a hazard with the first actor that suits it, and return whether one did."""
    w = world.index
    if hazard == CROSSING_PEDESTRIAN:
        return pedestrian_crossing(sim, world, car, sim.actors[w, sim.options.slots - 1])
    for slot in range(1, sim.options.vehicles + 1):
        if is_available(sim.actors[w, slot]) and same_level(car, sim.actors[w, slot]):
            if hazard == CUT_IN and cut_in(sim, car, sim.actors[w, slot]):
                return True
            if hazard == HARD_BRAKE and hard_brake(world, car, sim.actors[w, slot]):
                return True
            if hazard == RED_LIGHT_RUNNER and run_red_light(sim, world, car, sim.actors[w, slot]):
                return True
    return False


@wp.func
def trigger_hazards(sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor]) -> None:
    """Try one kind of hazard in each step, if it is due and the car is moving."""
    world.hazard_rest = world.hazard_rest - sim.options.dt
    hazard = world.step % 4
    due = world.completed >= world.hazard_due[hazard] and world.hazard_rest <= 0.0
    if due and car.speed > LEAST_SPEED and try_hazard(sim, world, car, hazard):
        world.hazard_count[hazard] = world.hazard_count[hazard] + 1.0
        world.hazard_rest = REST_SECONDS
        schedule(sim, world, hazard, 0.5)
