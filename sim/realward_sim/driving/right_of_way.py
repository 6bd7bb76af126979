"""Right of way: stopping at signals, and passing junctions in the order of arrival."""

import warp as wp

from realward_hardware.roads.road_map import GREEN, NONE, RED, STOP
from realward_hardware.robots.car import SIGNAL_AHEAD, SIGNAL_BEHIND, STANDING_SPEED, STOP_ZONE
from realward_sim.driving.paths import MAX_HOPS, next_lane, signal_state, stop_line
from realward_sim.driving.state import FAR, RED_LIGHT_RUNNER, RULES, VEHICLE, Actor, Sim, World

YELLOW_BRAKING, RED_BRAKING = 3.5, 7.0  # m/s², the hardest braking to stop for each
PATIENCE = 6.0  # s of standing before a junction, after which a place in its queue is lost
FORCED = -1.0  # the ticket of one who goes in whatever the queue says


@wp.func
def serve_stop_sign(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Record that a vehicle has come to rest at a stop sign, so that it may go on."""
    signal, distance = stop_line(sim, world, me, -SIGNAL_BEHIND, STOP_ZONE)
    if signal != me.served:
        me.served = NONE
    if signal != NONE and distance <= STOP_ZONE and me.speed < STANDING_SPEED:
        me.served = signal


@wp.func
def held_by_signal(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> float:
    """Return the metres from a vehicle's front to a line at which it should stop, or FAR."""
    reach = wp.min(20.0 + 0.3 * me.speed * me.speed, 2.0 * SIGNAL_AHEAD)
    signal, distance = stop_line(sim, world, me, 0.0, reach)
    if signal == NONE or me.hazard == RED_LIGHT_RUNNER:
        return FAR
    showing, room = signal_state(sim, world, signal), distance - me.half[0]
    if showing == STOP:
        return wp.where(me.served == signal, FAR, room)
    braking = wp.where(showing == RED, RED_BRAKING, YELLOW_BRAKING)
    if showing == GREEN or me.speed * me.speed > 2.0 * braking * (room + 1.0):
        return FAR
    return room


@wp.func
def find_way(sim: wp.ref[Sim], me: wp.ref[Actor], reach: float) -> None:
    """Set `way` to the first junction lane on a vehicle's path whose conflicts still lie ahead."""
    lane, along = int(me.lane), float(me.along)
    me.way = NONE
    for _ in range(MAX_HOPS):
        if sim.lanes[lane].clear > wp.max(along, 0.0):
            me.way = lane
            me.way_along = along
            return
        along, lane = along - sim.lanes[lane].length, next_lane(sim, lane, me.serial)
        if lane == NONE or -along > reach:
            return


@wp.func
def join_queue(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], held: float) -> None:
    """Take, keep or lose a ticket in the next junction's queue, never ahead of the leader's."""
    reach = 10.0 + me.speed + me.speed * me.speed / 5.0
    if me.slot != 0:
        find_way(sim, me, reach + 10.0)
    junction = int(NONE)
    if me.way != NONE:
        junction = sim.lanes[me.way].junction
    if junction != me.junction:
        me.junction = junction
        me.ticket = FAR
    room = -me.way_along - me.half[0]
    if junction == NONE or (room > reach and me.ticket == FAR):
        return
    committed = me.driver != RULES and room < me.speed * me.speed / 8.0 - 1.0
    if committed or me.hazard == RED_LIGHT_RUNNER:
        me.ticket = FORCED
        return
    if held < room + 3.0:
        me.ticket = FAR
        return
    if me.ticket == FAR or me.ticket == FORCED:
        me.ticket = world.seconds
    if room > -1.0 and me.standing > PATIENCE and world.seconds - me.ticket > PATIENCE:
        me.ticket = world.seconds
    if me.leader != NONE and me.gap < room + 1.0:
        leader = sim.actors[world.index, me.leader]
        if leader.kind == VEHICLE and leader.junction == junction:
            me.ticket = wp.min(wp.max(me.ticket, leader.ticket + 0.01), FAR)
        elif me.gap < room - 5.0 and room > 0.0 and leader.speed < 1.0:
            me.ticket = FAR


@wp.func
def conflict_between(sim: wp.ref[Sim], way: int, other: int) -> int:
    """Return the index in `sim.conflicts` of one junction lane's conflict with another, or NONE."""
    listed = sim.lanes[way].conflicts
    for i in range(listed[0], listed[1]):
        if sim.conflicts[i].other == other:
            return i
    return NONE


@wp.func
def held_by_queue(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> float:
    """Return the metres from a vehicle's front to where it must yield to an earlier one, or FAR."""
    held = float(FAR)
    if me.ticket == FAR or me.ticket == FORCED:
        return held
    entry = -me.way_along - me.half[0]
    slot = int(sim.queues[world.index, me.junction & (sim.queues.shape[1] - 1)])
    while slot != NONE:
        other = sim.actors[world.index, slot]
        earlier = other.ticket < me.ticket or (other.ticket == me.ticket and slot < me.slot)
        if other.kind == VEHICLE and other.junction == me.junction and earlier:
            i = conflict_between(sim, me.way, other.way)
            if i != NONE:
                room = entry + sim.conflicts[i].enter
                left = sim.conflicts[i].other_clear - other.way_along
                in_time = left / wp.max(other.speed, 0.1) + 0.7 < room / wp.max(me.speed, 4.0)
                if left > 0.0 and room > -0.7 and not in_time:
                    # Wait outside, unless that is too late or the conflict lies deep inside.
                    outside = entry > me.speed * me.speed / 8.0 - 0.5 and room < entry + 15.0
                    held = wp.min(held, wp.where(outside, entry, room))
        slot = other.next_in_junction
    return held
