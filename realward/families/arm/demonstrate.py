"""`realward demonstrate`: records the arm's scripted demonstrator as a LeRobot dataset."""

from typing import Annotated

from pydantic import Field, SerializeAsAny

from realward.artifacts import folders, results
from realward.experiment.keys import Keys
from realward.experiment.settings import Seed, Threads, seed_for, settings_from, use_machine
from realward_hardware.errors import InputError
from realward_hardware.lerobot.so101 import So101Writer
from realward_hardware.robots.arm import IMAGE_PREFIX, RATE_HZ
from realward_sim.arm.task import ArmTask
from realward_sim.interfaces import Component, Evaluation, Settings, SimSettings, TaskSettings

DATASET = "dataset"
AT_ONCE = 60  # episodes in memory; a multiple of every number of skills


class DemonstrateSettings(Settings):
    """The keys of `demonstrate`, which `configs/demonstrate.yaml` explains."""

    out: str | None
    episodes: Annotated[int, Field(ge=1, le=100_000)]
    video: bool
    seed: Seed
    device: str
    threads: Threads
    task: SerializeAsAny[TaskSettings]
    robot: SerializeAsAny[Component]
    sim: SerializeAsAny[SimSettings]


def parse(keys: Keys) -> DemonstrateSettings:
    """The demonstrations that these keys ask for."""
    return settings_from(DemonstrateSettings, "demonstrate", keys)


def run(settings: DemonstrateSettings) -> results.Result:
    """Write the demonstrations as a dataset inside the output folder."""
    device = use_machine(settings.device, settings.threads)
    task = settings.task.build(settings.robot, settings.sim, device)
    if not isinstance(task, ArmTask) or task.spec.rate_hz != RATE_HZ:
        raise InputError(f"Only task=arm, at {RATE_HZ:g} Hz, has a demonstrator to record.")
    sizes = {name: (camera.pixels,) * 2 for name, camera in task.stage.robot.mounted.items()}
    env, frames = task.make_env(1, 0), 0
    with folders.new_folder(settings.out, "demonstrations") as folder:
        with So101Writer(folder / DATASET, sizes, lossless=not settings.video) as writer:
            for first in range(0, settings.episodes, AT_ONCE):
                seed = seed_for(f"demonstrations from {first}", settings.seed)
                for episode in env.demonstrations(min(AT_ONCE, settings.episodes - first), seed):
                    for step, joints in enumerate(episode.joint_position):
                        seen = {name: episode.images[IMAGE_PREFIX + name][step] for name in sizes}
                        writer.add(joints, episode.joint_target[step], seen)
                    writer.keep(episode.instruction)
                    frames += len(episode.joint_position)
        found = Evaluation({"episodes": settings.episodes, "frames": frames})
        config = settings.model_dump(mode="json")
        result = results.finish(folder, "demonstrate", "Demonstrations", found, config)
        print(f"Dataset: {folder / DATASET}")
        return result
