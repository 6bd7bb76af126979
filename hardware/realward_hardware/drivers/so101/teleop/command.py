"""`realward-arm teleop`: its options, and the loop that runs a session in real time."""

import argparse
import gc
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing

from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import Calibration
from realward_hardware.drivers.so101.driver import HOLD_SECONDS, So101Driver
from realward_hardware.drivers.so101.leader import Leader
from realward_hardware.drivers.so101.teleop import terminal
from realward_hardware.drivers.so101.teleop.cameras import Camera, CameraWatch, DeviceCamera
from realward_hardware.drivers.so101.teleop.recorder import EpisodeRecorder
from realward_hardware.drivers.so101.teleop.session import KEYS, Session, reasons
from realward_hardware.errors import CheckError, InputError
from realward_hardware.pacing import LoopTimes
from realward_hardware.robots.arm import SPEED_LIMIT, text_as_channel
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.tools.console import ENDING_SIGNALS, handling_signals
from realward_hardware.user_files import user_path

PERIOD = 1 / So101Driver.rate_hz
DEVICES = "/dev/"
START_SECONDS = 10.0  # for a camera's first image
ANSWER_SECONDS = 2.0  # for the arms' first answers
SWITCH_SECONDS = 0.0005  # the longest that another thread may hold the GIL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of teleoperation to a parser."""
    add = parser.add_argument
    add("--port", required=True, help="the follower's, such as /dev/ttyACM0")
    add("--calibration", required=True, help="LeRobot's file for the follower")
    add("--leader-port", required=True)
    add("--leader-calibration", required=True)
    add("--out", help="the dataset's folder; without it nothing is recorded")
    add("--task", help="what the episodes show, such as 'lift the red cube'")
    add("--append", action="store_true", help="add episodes to the dataset in that folder")
    add("--camera", action="append", default=[], metavar="NAME=SOURCE", help="front=/dev/video0")
    add("--camera-size", default="640x480", help="asked of devices (default: %(default)s)")
    add("--camera-format", help="asked of devices, such as mjpeg")
    add("--max-frame-age", type=float, default=0.25, help="in s (default: %(default)s)")
    add("--max-speed", type=float, default=SPEED_LIMIT, help="in rad/s (default: %(default)s)")


def run(options: argparse.Namespace, topics: Mapping[str, Camera] | None = None) -> int:
    """Teleoperate until the user quits, and return the exit status.

    `topics` has the cameras that are not devices, by their source.
    """
    _check(options)
    sources, limits = camera_sources(options), ArmLimits(max_speed=options.max_speed)
    calibration = Calibration.read(user_path(options.calibration))
    leader_calibration = Calibration.read(user_path(options.leader_calibration))
    with ExitStack() as stack:
        say = stack.enter_context(terminal.printer())
        follower = So101Driver(Bus(options.port), calibration, limits)
        stack.callback(follower.close)
        leader = stack.enter_context(closing(Leader(Bus(options.leader_port), leader_calibration)))
        cameras = {
            name: stack.enter_context(closing(_open_camera(source, options, topics or {})))
            for name, source in sources.items()
        }
        watch = CameraWatch(cameras, options.max_frame_age)
        sizes, recorder = _first_sizes(watch), None
        signals: list[int] = []
        # Only noted, so that Ctrl-C interrupts neither the hold nor the saving of episodes.
        stack.enter_context(handling_signals(ENDING_SIGNALS, signals.append))
        if options.out:
            recorder = _open_recorder(options, sizes, calibration, stack, say)
        session = Session(leader, follower, watch, recorder, time.monotonic, say)
        _operate(session, signals, say)
        status = follower.status()
    if status.details.get("torque") != "off":
        print("The follower's torque may be on. Use realward-arm park, or realward-arm release.")
        return 130 if signals else 1
    return 130 if signals else int(bool(recorder and recorder.lost))


def _check(options: argparse.Namespace) -> None:
    if bool(options.out) != bool(options.task) or (options.append and not options.out):
        raise InputError("Recording needs both --out and --task.")
    if not 0 < options.max_frame_age <= 2:
        raise InputError(f"--max-frame-age is {options.max_frame_age:g}, not from 0 to 2 s.")
    if user_path(options.port).resolve() == user_path(options.leader_port).resolve():
        raise InputError(f"The leader and the follower cannot both be on {options.port}.")


def camera_sources(options: argparse.Namespace) -> dict[str, str]:
    """The source of each --camera, by its name."""
    sources: dict[str, str] = {}
    for given in options.camera:
        name, _, source = given.partition("=")
        if not (re.fullmatch(r"[a-z][a-z0-9_]*", name) and source) or name in sources:
            raise InputError(
                f"--camera {given} should be NAME=SOURCE, with a lower-case name of its own."
            )
        sources[name] = source
    return sources


def _open_camera(source: str, options: argparse.Namespace, topics: Mapping[str, Camera]) -> Camera:
    if source.startswith(DEVICES):
        asked = {"video_size": options.camera_size, "framerate": "30"}
        if options.camera_format:
            asked["input_format"] = options.camera_format
        return DeviceCamera(source, asked)
    if source not in topics:
        raise InputError(
            f"The camera {source} is no device, such as /dev/video0. For a ROS topic, give the "
            "same options to: python -m realward_ros.teleop_node"
        )
    return topics[source]


def _first_sizes(watch: CameraWatch) -> Mapping[str, tuple[int, int]]:
    ticks, deadline = _ticks(), time.monotonic() + START_SECONDS
    while faults := watch.step(now := next(ticks)):
        if now > deadline:
            raise CheckError(f"Cannot start: {reasons(faults)}.")
    return {name: image.shape[:2] for name, image in watch.images.items()}


def _open_recorder(
    options: argparse.Namespace,
    sizes: Mapping[str, tuple[int, int]],
    calibration: Calibration,
    stack: ExitStack,
    say: Callable[[str], None],
) -> EpisodeRecorder:
    from realward_hardware.lerobot.so101 import So101Writer
    from realward_hardware.lerobot.writable import require_task

    def finish() -> None:
        recorder.close()
        for line in (*recorder.messages, f"Episodes in {options.out}: {writer.episodes}."):
            say(line)

    require_task(options.task)
    text_as_channel(options.task)  # a policy could not be given a longer one
    writer = stack.enter_context(So101Writer(options.out, sizes, calibration, options.append))
    recorder = EpisodeRecorder(writer, options.task)
    stack.callback(finish)
    return recorder


def _operate(session: Session, signals: list[int], say: Callable[[str], None]) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.collect()
    gc.freeze()  # a full collection of what the imports made would take several periods
    ticks, times = _ticks(), LoopTimes(So101Driver.rate_hz)
    for _ in range(round(ANSWER_SECONDS / PERIOD)):
        next(ticks)
        session.step()
        if not (blockers := session.blockers()):
            break
    else:
        raise CheckError(f"Cannot start: {reasons(blockers)}.")
    try:
        with terminal.keyboard() as read_keys:
            say(f"Ready.\n{KEYS}")
            while not (session.finished or signals):
                times.note(next(ticks))
                keys = read_keys()
                for key in "dq" if keys is None else keys:  # nobody is left at the keyboard
                    session.press(key)
                session.step()
    finally:
        session.hold()  # also after a quit, which an emergency stop may only just precede
        for _ in range(round(HOLD_SECONDS / PERIOD)):
            session.step()
            next(ticks)
    say(f"Late control steps: {times.overruns}.")


def _ticks() -> Iterator[float]:
    due = time.monotonic()
    while True:
        time.sleep(max(due - time.monotonic(), 0))
        yield (now := time.monotonic())
        due = max(due + PERIOD, now + PERIOD / 2)
