"""`realward-excite`: plays a chirp on a hanging Go2 or an SO-101, and records it."""

import argparse
import contextlib
import shlex
import sys
import time
from collections.abc import Sequence

from realward_hardware.bundle import Bundle
from realward_hardware.drivers import Driver
from realward_hardware.errors import CheckError, missing_extra
from realward_hardware.manifest import Manifest
from realward_hardware.recording import open_recorder
from realward_hardware.safety.latch import Claim, StoredStop
from realward_hardware.tools.chirp import GENTLE_SCALE, Chirp, go2_chirp, so101_chirp
from realward_hardware.tools.console import (
    ENDING_SIGNALS,
    exit_status,
    handling_signals,
    never_fail_on_encoding,
)
from realward_hardware.tools.excitation import Excitation
from realward_hardware.tools.keyboard import Keyboard
from realward_hardware.user_files import user_path

STOP_KEY, QUIT_KEY, GO_KEY = b" ", b"q", b"\n"


def _go2(options: argparse.Namespace) -> tuple[Chirp, Driver]:
    try:
        from realward_hardware.drivers.go2 import network
        from realward_hardware.drivers.go2.driver import Go2Driver
    except ImportError as error:
        raise missing_extra("The Go2's driver", "go2", error) from None
    chirp, manifest = go2_chirp(options.scale), Bundle.load(user_path(options.bundle)).manifest
    usual = network.TWIN_DOMAIN if options.interface == network.LOOPBACK else network.ROBOT_DOMAIN
    link = network.Network(options.interface, usual if options.domain is None else options.domain)
    return chirp, Go2Driver(manifest, link)


def _so101(options: argparse.Namespace) -> tuple[Chirp, Driver]:
    from realward_hardware.drivers.so101.bus import Bus
    from realward_hardware.drivers.so101.calibration import Calibration
    from realward_hardware.drivers.so101.driver import So101Driver

    chirp = so101_chirp(options.scale)
    calibration = Calibration.read(user_path(options.calibration))
    return chirp, So101Driver(Bus(options.port), calibration)


def _say(text: str) -> None:
    """Print, ignoring a closed terminal, which must not keep the robot from coming to rest."""
    with contextlib.suppress(OSError):
        print(text, flush=True)


def _play(options: argparse.Namespace) -> None:
    chirp, driver = options.connect(options)
    reset = f"To release it: realward-reset-estop {shlex.quote(driver.machine)}"
    with contextlib.ExitStack() as stack:
        stack.callback(driver.close)
        stop = StoredStop(driver)
        claim = stack.enter_context(contextlib.closing(Claim(driver.machine)))
        driver.vetoes = lambda: stop.blockers() + claim.blockers()
        if stop.blockers():
            raise CheckError(f"This robot's emergency stop was pressed. {reset}")
        about = Manifest(options.robot, None, chirp.rate_hz, driver.sensors, driver.wants, 0)
        recorder = open_recorder(options.record, about, (*driver.sensors, *driver.wants), "driver")
        if recorder:
            stack.callback(recorder.close)
        keyboard, keys = stack.enter_context(Keyboard()), b""
        routine = Excitation(
            driver, chirp, time.monotonic, recorder, _say, go_ahead=lambda: GO_KEY in keys
        )
        stack.enter_context(handling_signals(ENDING_SIGNALS, lambda _: routine.interrupt()))
        _say("Space is the emergency stop. Q or Ctrl-C ends it gently.")
        due = time.monotonic()
        while not routine.done:
            keys = keyboard.pressed().lower()
            if STOP_KEY in keys:
                driver.estop()
            elif QUIT_KEY in keys:
                routine.interrupt()
            routine.step()
            stop.update()
            due = max(due + 1 / driver.rate_hz, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
    if driver.estopped:
        raise CheckError(f"{routine.problem} {stop.problem.capitalize() or reset}")
    if problem := routine.problem or (recorder and recorder.problem):
        raise CheckError(problem)
    _say(
        f"Recorded. Next: realward identify robot={options.robot} log={shlex.quote(options.record)}"
    )
    if chirp.scale < 1:
        _say("If nothing came close to it, a larger --scale, up to 1, identifies more.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="realward-excite", description="Record a chirp, for realward identify to fit."
    )
    robots = parser.add_subparsers(dest="robot", required=True, metavar="ROBOT")
    go2 = robots.add_parser("go2", help="it stands up; hoist it, and press Enter")
    go2.add_argument("--bundle", required=True, help="a Go2 policy's folder, for its gains")
    go2.add_argument("--interface", default="lo", help="such as eth0; default: lo, for the twin")
    go2.add_argument("--domain", type=int, help="of DDS; default: the robot's, or the twin's")
    go2.set_defaults(connect=_go2)
    so101 = robots.add_parser("so101", help="it needs a clear table, and an empty hand")
    so101.add_argument("--port", required=True, help="such as /dev/ttyACM0")
    so101.add_argument("--calibration", required=True, help="LeRobot's file for this arm")
    so101.set_defaults(connect=_so101)
    for robot in (go2, so101):
        robot.add_argument("--record", required=True, help="the MCAP file to write")
        robot.add_argument(
            "--scale",
            type=float,
            default=GENTLE_SCALE,
            help="of the movements, up to 1; default: %(default)s",
        )
    return parser


def run(arguments: Sequence[str]) -> int:
    """Run the command with these arguments, and return its exit status."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if not options.record:
        parser.error("--record is empty. Give it a path.")
    return exit_status(parser.prog, lambda: _play(options))


def main() -> None:
    """The entry point of `realward-excite`."""
    never_fail_on_encoding()
    sys.exit(run(sys.argv[1:]))
