"""Records the drives of scored worlds step by step, as the CARLA leaderboard would."""

import time

import numpy as np

from realward_hardware.channels import Array
from realward_sim.driving import state
from realward_sim.driving.map_tables import layout
from realward_sim.driving.records import Drive, Infraction, RouteRecord
from realward_sim.driving.snapshots import snapshot
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces.clips import LONGEST

FILMED, AFTERMATH = 128, 3.0  # worlds whose frames are kept, and seconds after an infraction
QUARTERS = 4  # of a route, on each of which the car's speed is compared with the traffic's


class InfractionLog:
    """The record of each world's drive, which is complete once it is no longer `running`."""

    def __init__(self, worlds: Worlds) -> None:
        self._worlds, self._began = worlds, time.monotonic()
        self.drives = [Drive(t, RouteRecord(t.name, t.route.length)) for t in worlds.trips]
        self.running = np.ones(worlds.count, bool)
        self._speeds = np.zeros((worlds.count, QUARTERS, 2))  # sums: the car's and the traffic's
        self._nearby = np.zeros(worlds.count)
        self._length = np.array([trip.route.length for trip in worlds.trips])

    def update(self) -> None:
        """Record the step that the worlds have just taken."""
        worlds = self._worlds
        now = worlds.world.words.cpu().numpy().view(layout(state.World))[:, 0]
        places = worlds.actor("position")[:, 0].cpu().numpy() + worlds.map_tables.origins
        active = np.flatnonzero(self.running)
        quarter = np.minimum(QUARTERS * now["completed"] / self._length, QUARTERS - 1).astype(int)
        speeds = np.stack([now["impact_speed"], now["traffic_speed"]], axis=1)
        self._speeds[active, quarter[active]] += speeds[active]
        self._nearby[active] += now["vehicles_nearby"][active]
        for w, row in zip(active, np.c_[places, speeds[:, 0]][active].tolist(), strict=True):
            self.drives[w].trace.append(tuple(row))
        self._keep_frames(active, now["seconds"])
        for w in active[(now["events"][active] | now["finished"][active]) != 0]:
            self._add_events(w, now[w], (*places[w].tolist(), float(worlds.actor("z")[w, 0])))
        # A single world is updated at every step, since another simulator may end its drive.
        for w in active if worlds.count == 1 else active[now["finished"][active] != 0]:
            self._update_totals(int(w), now[w])
        self.running &= now["finished"] == 0

    def _keep_frames(self, active: Array, seconds: Array) -> None:
        most, values = round(LONGEST * self._worlds.driving.rate_hz), snapshot(self._worlds)
        for w in active[active < FILMED].tolist():
            frames, infractions = self.drives[w].frames, self.drives[w].record.infractions
            if not infractions or seconds[w] <= infractions[0].seconds + AFTERMATH:
                frames.append({name: rows[w, ...].copy() for name, rows in values.items()})
                if len(frames) > most:
                    frames.popleft()

    def _add_events(self, w: int, now: Array, place: tuple[float, ...]) -> None:
        position, seconds = (place[0], place[1], place[2]), float(now["seconds"])
        infractions = self.drives[w].record.infractions
        for bit, kind in enumerate(state.EVENTS):
            if now["events"] >> bit & 1 and 1 << bit != state.ARRIVED:
                actor = int(now["hit"]) if kind.startswith("collisions") else 0
                speed = float(now["impact_speed"])
                infractions.append(Infraction(kind, position, seconds, speed, actor))
        if now["finished"]:
            infractions += [
                Infraction("min_speed_infractions", position, seconds, speed_ratio=own / traffic)
                for own, traffic in self._speeds[w].tolist()
                if own < traffic
            ]

    def _update_totals(self, w: int, now: Array) -> None:
        drive, record = self.drives[w], self.drives[w].record
        arrived = now["events"] & state.ARRIVED
        record.completion = 100.0 if arrived else 100 * float(now["completed"]) / record.length
        record.outside_lanes = float(now["outside_lanes"])
        record.game_seconds = float(now["seconds"])
        record.system_seconds = time.monotonic() - self._began
        drive.hazards = dict(zip(state.HAZARDS, map(int, now["hazard_count"]), strict=True))
        drive.vehicles_nearby = float(self._nearby[w] / len(drive.trace))
        drive.traffic_collisions = int(now["traffic_collisions"])
        drive.traffic_metres = float(now["traffic_metres"])
        if self._worlds.traffic:
            drive.traffic = self._worlds.traffic.tally(w)
