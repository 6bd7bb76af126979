"""A legged robot through ROS 2: it walks by `cmd_vel`, and lies down on Ctrl-C."""

import numpy as np
from typing_extensions import override

from realward.families.legged.mission import WalkMission
from realward.rehearsal.ros import real_time
from realward.rehearsal.ros.session import Run, Session
from realward.rehearsal.ros.velocity_scenario import Plan, VelocityScenario
from realward_hardware.channels import Array
from realward_sim.interfaces import Clip, Evaluation, typical_and_worst
from realward_sim.legged.plots import walk_plots
from realward_sim.legged.terrain import course_command
from realward_sim.legged.tracking import episode_scores, tracking_errors
from realward_sim.legged.twin.base import LeggedTwin

LYING_SPEED = 0.5  # m/s, downwards: a damped robot sinks at 0.8
SHOWN_SECONDS = 30  # of a long walk, in the report


class Walk(VelocityScenario):
    """The mission's episodes follow one another without a reset. A course is crossed once."""

    mission_class, twin_class = WalkMission, LeggedTwin
    velocity, traced = "base_velocity", ("Height", "m")
    mission: WalkMission
    twin: LeggedTwin

    @override
    def plan(self, session: Session) -> tuple[float, Plan]:
        mission, heading = self.mission, session.operator.heading
        if course := self.twin.course:
            return course.seconds_allowed, lambda _: np.insert(
                course_command(0.0, np.float64(heading())), 2, 0
            )
        seconds, random = mission.episodes * mission.seconds, np.random.default_rng(self.seed)
        count = int(seconds // mission.command_seconds) + 1
        commands = [np.insert(mission.commands.draw(random), 2, 0) for _ in range(count)]
        return seconds, lambda clock: commands[int(clock // mission.command_seconds)]

    @override
    def score(self, log: dict[str, Array], run: Run) -> Evaluation:
        chosen, twin, mission = log["commanded"], self.twin, self.mission
        commands = log["command"][:, [0, 1, 3]]
        last = 0 if twin.course else mission.episodes - 1
        episode = ((log["time"][chosen] - run.began) // mission.seconds).astype(int).clip(max=last)
        moved = log["base_velocity"][chosen], log["angular_velocity"][chosen]
        metrics = tracking_errors(*moved, commands[chosen], episode)
        fell = log["trunk_on_ground"][(log["time"] >= run.began) & (log["time"] < run.ended)].any()
        failures = ["Its trunk hit the ground."] if fell else []
        ending = log["base_position"][log["time"] > run.ended, 2]
        metrics["lying_speed"] = float(-np.diff(ending).min() * real_time.LOG_HZ)
        if metrics["lying_speed"] > LYING_SPEED:
            failures.append(f"After Ctrl-C it dropped at {metrics['lying_speed']:.2f} m/s.")
        if twin.course is None:
            failures += mission.pass_marks.missed_on_the_flat(metrics)
        elif log["base_position"][:, 0].max() < twin.course.finish:
            failures.append("It did not cross the course.")
        log = log | {"velocity_command": commands}
        shown = {name: rows[-SHOWN_SECONDS * real_time.LOG_HZ :] for name, rows in log.items()}
        plots = walk_plots(twin.body.skeleton, shown, real_time.LOG_HZ, twin.height_at)
        walked = {name: rows[chosen] for name, rows in log.items()}
        errors = np.linalg.norm(moved[0][:, :2] - commands[chosen, :2], axis=1)
        numbers = np.unique(episode)
        scores = episode_scores(
            np.array([errors[episode == n].mean() for n in numbers]),
            np.array([walked["trunk_on_ground"][episode == n].any() for n in numbers]),
        )

        def clip_of(index: int) -> Clip:
            own = {name: rows[episode == numbers[index]] for name, rows in walked.items()}
            return Clip(twin.scene(), own, real_time.LOG_HZ)

        clips = typical_and_worst(scores, clip_of)
        note = f"The plots show the last {SHOWN_SECONDS} s at most, which end with Ctrl-C."
        return Evaluation(metrics | {"falls": int(fell)}, plots, clips, failures, [note])

    @override
    def trace(self, log: dict[str, Array]) -> Array:
        return log["base_position"][:, 2]
