"""`realward-arm`: checks an SO-101's calibration, parks it, frees it, or teleoperates it."""

import argparse
import contextlib
import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101 import torque
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import NOMINAL, Calibration
from realward_hardware.drivers.so101.driver import ENGAGING, So101Driver
from realward_hardware.drivers.so101.guided_check import GuidedCheck
from realward_hardware.drivers.so101.leader import Leader
from realward_hardware.drivers.so101.servos import Servos
from realward_hardware.drivers.so101.teleop import command as teleop
from realward_hardware.drivers.so101.teleop.session import reasons
from realward_hardware.errors import CheckError, InputError
from realward_hardware.robots.arm import HOME, JOINT_TARGET
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.safety.latch import StoredStop
from realward_hardware.safety.supervisor import Fault, Mode
from realward_hardware.tools.console import exit_status, never_fail_on_encoding
from realward_hardware.user_files import user_path

PERIOD = 1 / So101Driver.rate_hz
ANSWER_SECONDS, ROUTE_SECONDS = 1.5, 30.0
FLUSH_ROUNDS = 4  # after which a reading is no longer one that waited in the port


def calibrate(options: argparse.Namespace) -> None:
    """Guide the user through finding each joint's zero and sign, and save them."""
    path = user_path(options.calibration)
    calibration = Calibration.read(path, with_check=False)
    with contextlib.closing(Leader(Bus(options.port), calibration)) as arm:

        def read() -> Array:
            for number in _rounds(ANSWER_SECONDS):
                if (counts := arm.counts()) is not None and number >= FLUSH_ROUNDS:
                    return counts
            raise _failure("Cannot read the arm", arm.reading_problems())

        read()
        print(f"The servos agree with {path}. Their torque is off, and stays off.")
        checked = GuidedCheck(calibration, read, _ask, print).run()
    print(f"Saved {checked.write_check(path)}.")


def park(options: argparse.Namespace) -> None:
    """Move the arm home, fold it, and cut its torque."""
    calibration = Calibration.read(user_path(options.calibration))
    with contextlib.closing(So101Driver(Bus(options.port), calibration)) as driver:

        def step() -> Mode:
            driver.receive({JOINT_TARGET.name: np.array(HOME)})
            driver.step()
            return driver.status().mode

        if stopped := StoredStop(driver).blockers():
            raise _failure(f"Cannot park until realward-reset-estop {driver.machine}", stopped)
        for _ in _rounds(ANSWER_SECONDS):
            step()
            if not driver.status().blockers:
                break
        if refusals := driver.arm():
            raise _failure("Cannot park", refusals)
        print("The arm is going to its home pose, and will fold from there. Ctrl-C holds it.")
        for _ in _rounds(ROUTE_SECONDS):
            if step() is Mode.PASSIVE:
                break
            if driver.status().phase != ENGAGING:
                driver.disarm()
        status = driver.status()
    if status.faults or status.details.get("torque") != "off":
        raise _failure("The arm may not be parked, and its torque may be on", status.faults)
    print("The arm is parked, and its torque is off.")


def release(options: argparse.Namespace) -> None:
    """Cut the torque where the arm is, once the user holds it."""
    calibration = NOMINAL
    if options.calibration:
        calibration = Calibration.read(user_path(options.calibration), with_check=False)
    with contextlib.closing(Bus(options.port)) as bus:
        _ask("Without torque the arm falls. Hold it, and then press Enter. ")
        servos = Servos(bus, calibration, ArmLimits())
        for writes in torque.release(servos):
            servos.ask(writes, stored=False)
            while not servos.idle:
                time.sleep(PERIOD)
                servos.listen()
        if unconfirmed := [
            f for f in servos.faults() if f.kind in ("port", "silent servo", "rival")
        ]:
            raise _failure("The torque may still be on", unconfirmed)
    print("The torque is off.")


def _rounds(seconds: float) -> Iterator[int]:
    for number in range(round(seconds / PERIOD)):
        yield number
        time.sleep(PERIOD)


def _ask(text: str) -> str:
    try:
        return input(text)
    except EOFError:
        raise InputError("This needs a person at the keyboard, but the input has ended.") from None


def _failure(what: str, faults: list[Fault]) -> CheckError:
    why = reasons(faults) or "it did not answer in time"
    return CheckError(f"{what}: {why}" + ("" if why.endswith("?") else "."))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="realward-arm", description="Look after an SO-101 arm.")
    verbs = parser.add_subparsers(required=True, metavar="VERB")
    for action, purpose in (
        (calibrate, "check each joint's zero and sign, as you move the limp arm"),
        (park, "move the arm home, fold it, and cut its torque"),
        (release, "cut the torque where the arm is, while you hold it"),
    ):
        verb = verbs.add_parser(action.__name__, help=purpose, description=purpose)
        verb.add_argument("--port", required=True, help="such as /dev/ttyACM0")
        verb.add_argument(
            "--calibration", required=action is not release, help="LeRobot's file for this arm"
        )
        verb.set_defaults(action=action)
    purpose = "follow a leader arm, and record episodes as a LeRobot dataset"
    verb = verbs.add_parser("teleop", help=purpose, description=purpose)
    teleop.add_arguments(verb)
    verb.set_defaults(action=teleop.run)
    return parser


def run(arguments: Sequence[str]) -> int:
    """Run the command with these arguments, and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        return exit_status("realward-arm", lambda: options.action(options))
    except KeyboardInterrupt:
        print("\nrealward-arm: interrupted. A servo with its torque on holds.", file=sys.stderr)
        return 130


def main() -> None:
    """The entry point of `realward-arm`."""
    never_fail_on_encoding()
    sys.exit(run(sys.argv[1:]))
