"""`realward view`: shows a policy in its simulator, or a recording, live in a browser."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from realward import registry
from realward.artifacts import sources
from realward.artifacts.sources import Source
from realward.evaluation.worlds import WorldSettings
from realward.experiment import catalogue, composition, family_keys, idle_keys
from realward.experiment.keys import Keys
from realward.experiment.settings import Threads, typed, use_machine
from realward.rehearsal.settings import RehearseSettings, with_mission, with_twin
from realward.viewer import following, server
from realward.viewer.app import Viewer, set_up_page
from realward.viewer.live import LiveWorld
from realward.viewer.playback import Playback
from realward.workflows import evaluate
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_hardware.recording.reader import Recording
from realward_hardware.user_files import user_path
from realward_sim.interfaces import scene_of

_OF_THE_WORLD = ("task", "task.*", "sim", "sim.*", "experiment", "fit", "device", "seed")


class ViewSettings(WorldSettings):
    """The keys of `view`, which `configs/view.yaml` explains."""

    policy: str
    log: str | None
    host: Annotated[str, Field(min_length=1)]
    port: Annotated[int, Field(ge=0, le=65535, strict=True)]
    shadows: bool
    threads: Threads
    plugins: list[str]
    fit: str | None
    moved: str | None


@dataclass(frozen=True)
class ViewJob:
    """A policy to show, or a `recording` of its robot, which is drawn as its `twin` is."""

    settings: ViewSettings
    policy: Any  # as in `EvalJob`
    follower: following.Follower | None = None
    recording: Recording | None = None
    twin: RehearseSettings | None = None


def parse(keys: Keys) -> ViewJob:
    """Open the policy or the recording. For a run with no checkpoint yet, wait for its first."""
    registry.load_plugins(keys.plugins)
    if (name := keys.text("policy")) and name.endswith(".mcap") and not keys.text("log"):
        keys = keys.renamed("policy", "log")
    recording = Recording.read(user_path(log)) if (log := keys.text("log")) else None
    if recording and not keys.text("policy"):
        keys = keys.with_values({"policy": _pretrained_for(recording)})
    name, follower = keys.text("policy"), None
    if recording:
        policy: Any = sources.open_policy(keys)
    elif name and following.is_run(run := sources.path_of(name)):
        policy = (follower := following.Follower(run, keys)).first()
    else:
        policy = evaluate.policy_of(keys)
    stored, rest = evaluate.task_of(policy, keys)
    settings = typed(ViewSettings, composition.compose("view", rest, stored))
    idle_keys.refuse_idle("view", keys, settings)
    if recording:
        idle = idle_keys.typed_names(keys.only(*_OF_THE_WORLD))
        idle_keys.refuse_found(dict.fromkeys(idle, "log= plays a recording, and simulates nothing"))
        return ViewJob(settings, policy, None, recording, _twin_for(policy, recording))
    if isinstance(policy, Source):
        policy.inputs.require(settings.model_dump())
    return ViewJob(settings, policy, follower)


def run(job: ViewJob) -> None:
    """Serve the page until Ctrl-C."""
    with contextlib.suppress(KeyboardInterrupt), opened(job) as viewer:
        host, port = job.settings.host, viewer.server.get_port()
        if not server.is_loopback(host):
            print(f"With host={host}, anyone who can reach this port can watch and use the page.")
        print(f"Open {server.url_of(host, port)} in a browser. Ctrl-C ends it.", flush=True)
        viewer.serve()


@contextlib.contextmanager
def opened(job: ViewJob) -> Iterator[Viewer]:
    """Serve the job's first frame. The caller moves it on, with `Viewer.tick` or `Viewer.serve`."""
    settings = job.settings
    with server.serving(settings.host, settings.port) as page:  # refuse before the slow part
        set_up_page(page, settings.shadows)
        try:
            player = _playback(job, job.recording) if job.recording else _live_world(job)
            yield Viewer(page, player, settings.log or settings.policy)
        finally:
            if job.follower:
                job.follower.close()


def _live_world(job: ViewJob) -> LiveWorld:
    settings = job.settings
    device = use_machine(settings.device, settings.threads)
    task = settings.task.build(settings.robot, settings.sim, device)
    controller_for = functools.partial(
        evaluate.controller_of, settings.policy, settings.robot, task.spec, device, None
    )
    return LiveWorld(task, job.policy, controller_for, settings.seed, job.follower)


def _playback(job: ViewJob, recording: Recording) -> Playback:
    assert job.twin
    job.policy.inputs.require(job.settings.robot.model_dump())
    twin = job.twin.make_twin(job.settings.robot, 0)
    try:
        scene = scene_of(twin)
    except InputError as error:
        return Playback(recording, None, str(error))
    return Playback(recording, scene)


def _twin_for(source: Source, recording: Recording) -> RehearseSettings:
    manifest, recorded = source.manifest, recording.about.get("robot")
    if not manifest.robot_family or recorded != manifest.robot:
        raise InputError(
            f"The recording is of the robot {recorded!r}, but policy={source.name} is for "
            f"{manifest.robot!r}."
        )
    keys = Keys().with_values({"policy": source.name})
    keys = with_mission(with_twin(keys, manifest.robot_family), manifest.robot_family)
    values = composition.compose("rehearse", keys, source.experiment.to_json())
    return family_keys.own_settings(RehearseSettings, values)


def _pretrained_for(recording: Recording) -> str:
    """The pretrained bundle that made a recording, or else one for the same robot."""
    robot, checksums = (recording.about.get(key) for key in ("robot", "checksums"))
    manifests = {name: Bundle.load(path).manifest for name, path in catalogue.pretrained().items()}
    if names := [name for name, manifest in manifests.items() if robot and manifest.robot == robot]:
        return max(names, key=lambda name: dict(manifests[name].checksums) == checksums)
    raise InputError(f"To draw the robot {robot!r}, add policy= with a run or a bundle for it.")
