"""`teleop_node`: `realward-arm teleop`, with cameras that may also be image topics."""

import argparse
import sys
import threading
import time

import rclpy
from rclpy.exceptions import NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args

from realward_hardware.drivers.so101.teleop import cameras, command
from realward_hardware.errors import InputError, RealwardError
from realward_hardware.tools.console import never_fail_on_encoding
from realward_ros import discovery, node
from realward_ros.topics.camera import Camera

NAME = "teleop_node"
LOOK_SECONDS = 0.1  # between looks at why a topic gives no images


class TopicCamera(cameras.Camera):
    """A teleoperation camera whose images come from a topic."""

    def __init__(self, program: node.Program, topic: str) -> None:
        try:
            self._input = Camera(program, topic, pixels=None)
        except NameValidationException:
            raise InputError(f"The camera {topic!r} is neither a device nor a topic.") from None
        self._input.on_message = self._take
        program.every(LOOK_SECONDS, self._look)

    def _take(self) -> None:
        if values := self._input.values(time.monotonic()):
            (self.image,) = values.values()

    def _look(self) -> None:
        self.problem = self._input.problem(time.monotonic())


def run(options: argparse.Namespace, program: node.Program) -> int:
    """Teleoperate, while a second thread receives and decodes images. Returns the exit status."""
    sources = set(command.camera_sources(options).values())
    topics = {s: TopicCamera(program, s) for s in sources if not s.startswith(command.DEVICES)}
    program.refuse_unknown_parameters()
    executor, done = SingleThreadedExecutor(), threading.Event()
    executor.add_node(program.node)

    def spin() -> None:
        while not done.is_set():
            executor.spin_once(LOOK_SECONDS)

    thread = threading.Thread(target=spin, name="topics")
    thread.start()
    try:
        return command.run(options, topics)
    finally:
        done.set()
        thread.join()


def main() -> None:
    """Run `teleop_node`."""
    never_fail_on_encoding()
    parser = argparse.ArgumentParser(prog=NAME, description=__doc__)
    command.add_arguments(parser)
    options = parser.parse_args(remove_ros_args()[1:])
    try:
        discovery.confine()
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        sys.exit(run(options, node.Program(NAME)))
    except RealwardError as error:
        print(f"{NAME}: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:  # only before the arm can have moved
        sys.exit(130)
    finally:
        rclpy.try_shutdown()


if __name__ == "__main__":
    main()
