"""The batched driving environment, which runs the task's terms around the driving worlds."""

from collections.abc import Sequence

import torch
from torch import Tensor
from typing_extensions import override

from realward_sim.driving import raster, restoring, sensing
from realward_sim.driving.controls import hooks
from realward_sim.driving.handover import Handover, command_tensor
from realward_sim.driving.records import Trip
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.driving.snapshots import snapshot_tensors, world_scene
from realward_sim.driving.terms import ENDINGS, FUSED_REWARDS, CarState
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces import Controller, EnvSpec, Scene, StateTree, Tensors
from realward_sim.interfaces.controls import Hook
from realward_sim.terms import Advanced, TermEnv

LOGGED = ENDINGS[:6]  # as rates per step, whether or not they end an episode


def driving_spec(car: CarSettings, driving: Driving) -> EnvSpec:
    """Return the channels of the driving task, with those that its terms add."""
    robot = car.describe()
    image = (raster.birds_eye(driving.raster),) if driving.raster else ()
    observations = robot.inputs + sensing.SIMULATOR_ONLY + image
    return driving.extend(EnvSpec(robot, driving.rate_hz, observations, robot.outputs))


class DrivingEnv(TermEnv[CarState]):
    """Cars that follow routes through traffic.

    With `scoring`, world i drives trip i once and then stands still. The leaderboard's rules then
    end a route, so rewards and terminations do not run. A `planner` drives the traffic.
    """

    def __init__(
        self,
        trips: Sequence[Trip],
        car: CarSettings,
        driving: Driving,
        num_envs: int,
        seed: int,
        device: torch.device,
        *,
        scoring: bool = False,
        planner: Controller | None = None,
    ) -> None:
        self.worlds = Worlds(
            trips, car, driving, num_envs, seed, device, scoring=scoring, planner=planner
        )
        task = driving.without("reward", "terminations", "curriculum") if scoring else driving
        state, spec = CarState(self.worlds, driving.rate_hz, seed), driving_spec(car, driving)
        super().__init__(task, state, spec, fused_rewards=FUSED_REWARDS)
        self._scoring = scoring
        self._handovers: list[Handover] = []

    def hand_over(self, vehicles: Sequence[int], controller: Controller) -> None:
        """Let `controller` drive these of every world's vehicles, numbered from 0, from now on."""
        self._handovers.append(Handover(self.worlds, vehicles, controller))
        self.can_save_state = False  # a controller's memory is its own

    @override
    def _advance(self, commands: Tensors) -> Advanced:
        worlds, state = self.worlds, self.state
        worlds.commands[:, 0] = command_tensor(commands)
        for handover in self._handovers:
            handover()
        worlds.advance()
        state.refresh()
        happened = torch.stack([state.happened[name] for name in LOGGED]).float()
        metrics = dict(zip(LOGGED, happened, strict=True)) | {"speed": worlds.final["speed"][:, 0]}
        timed_out = (state.steps >= worlds.world["step_limit"]) & (not self._scoring)
        return Advanced(worlds.flags[2], timed_out, worlds.terms, metrics)

    @override
    def _restart(self, worlds: Tensor) -> None:
        if not self._scoring:
            self.worlds.world["finished"].copy_(worlds)
        self.worlds.finish_step(restart=not self._scoring)

    @override
    def _restart_all(self, worlds: Tensor) -> None:
        self.worlds.reset()

    @override
    def _observe_final(self) -> Tensors:
        return self.worlds.final

    @override
    def _observe(self) -> Tensors:
        if self.terms.tables["events"]:  # the kernels observed before these ran
            self.worlds.sense_again()
        return self.worlds.seen

    @override
    def _without_nan(self, final: Tensors, seen: Tensors, invalid: Tensor) -> Tensors:
        return final  # the kernel does not step a world that is not finite

    @override
    def check(self) -> None:
        super().check()
        if self.worlds.traffic:
            self.worlds.traffic.check()

    @override
    def capture_obstacle(self) -> str | None:
        if self.worlds.traffic or self._handovers:
            return "the host decides when other vehicles' planners run; use task.traffic=null"
        return self._terms_obstacle()

    @override
    def controls(self, world: int) -> list[Hook]:
        return hooks(self.state, self.worlds, self.spec.actions, world)

    @override
    def scene(self, world: int = 0) -> Scene:
        return world_scene(self.worlds, world)

    @override
    def snapshot(self) -> Tensors:
        return snapshot_tensors(self.worlds)

    @override
    def _save(self) -> StateTree:
        return restoring.saved(self.worlds, self.worlds.memory())

    @override
    def _load(self, saved: StateTree) -> None:
        restoring.restore(self.worlds, self.worlds.memory(), saved)
