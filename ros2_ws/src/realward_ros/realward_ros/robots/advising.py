"""A car's slow work: a vision-language model reads `image`, and may advise a lower speed."""

import contextlib
import json
from typing import Any

from geometry_msgs.msg import TwistStamped

from realward_hardware.errors import InputError, missing_extra
from realward_hardware.inference import Answer
from realward_hardware.inference.batching import IDLE
from realward_hardware.inference.chat import ChatClient
from realward_hardware.robots import car
from realward_ros.node import Program
from realward_ros.robots.car_topics import SCENE
from realward_ros.slow_work import Work, start_service
from realward_ros.topics import messages
from realward_ros.topics.camera import Camera
from realward_ros.topics.topic import Binding
from realward_ros.topics.topic_input import InputContext

try:
    from realward_hardware.vlm import question
except ImportError as error:
    raise missing_extra("A car's adviser", "vlm", error) from None

LOCAL, REMOTE = "realward_policies.vlm.vlm:load", "realward_hardware.vlm.remote:load"
# A later reply would be too old. The client gives up before the model's deadline, since a restart
# during an outage could not load, and would end the node.
PATIENCE = {"timeout": 4.0, "attempts": 2, "longest_wait": 4.0}
MAX_SCENE_AGE = 0.5  # s
MAX_SHOWN = 200  # characters of a reply


def model_of(adviser: str, model: str, url: str, device: str = "cpu") -> tuple[str, dict[str, Any]]:
    """Return the model factory that these parameters name, and its options."""
    if url and adviser != "remote":
        raise InputError("A url goes only with the adviser remote.")
    named = {"model": model} if model else {}
    if adviser == "vlm":
        return LOCAL, {**named, "device": device}
    if adviser == "remote":
        ChatClient(url, model)  # a key in the address must not reach a log, or a command line
        return REMOTE, {"url": url, "model": model, **PATIENCE}
    if ":" not in adviser:
        raise InputError(f"The adviser {adviser!r} is none of vlm, remote and MODULE:FACTORY.")
    return adviser, named


def _further_options(program: Program) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(options := json.loads(program.parameter("model_options", "{}")), dict):
            if taken := options.keys() & {"model", "url", "device"}:
                raise InputError(f"{min(taken)} is a parameter of its own, and not a model_option.")
            return options
    raise InputError("The parameter model_options should be the text of a JSON object.")


class Advising(Work):
    """Publishes a model's speed cap on `advice`, with the stamp of the scene before its image."""

    def __init__(self, program: Program) -> None:
        (self._scene,) = Binding(SCENE, car.INPUTS).subscribe(InputContext(program, MAX_SCENE_AGE))
        self._camera = Camera(program, "image", None)
        self._camera.on_message = self._on_image
        self._advice = program.publisher(TwistStamped, "advice")
        self._stamp: Any = None  # until an image comes that has not been asked about
        self._said = ""
        adviser, model, url = (program.parameter(name, "") for name in ("adviser", "model", "url"))
        factory, options = model_of(adviser, model, url, program.parameter("device", "cpu"))
        self.service = start_service(program, factory, options | _further_options(program), IDLE)

    def ask(self, now: float) -> None:
        """Ask about the newest image, once."""
        if self._stamp is None or not (scene := self._scene.values(now)):
            return
        stamp, self._stamp = self._stamp, None
        if seen := self._camera.values(now):
            speed = max(float(scene["speed"][0]), 0.0)
            lanes = scene["lanes"] if scene["lanes_mask"][1] else None
            asked = question.from_image(
                seen["image"], speed, question.command_of(scene["route"], lanes)
            )
            self.service.submit(stamp, asked, self._camera.arrived)

    def use(self, answer: Answer) -> None:
        """Publish the reply's speed cap, in m/s."""
        reply = answer.reply or {}
        self._said = json.dumps(str(reply.get("text", ""))[:MAX_SHOWN])  # it may reach a terminal
        if not (isinstance(cap := reply.get("speed_cap"), int | float) and cap >= 0):
            raise InputError("its reply gives no speed")
        message = TwistStamped()
        message.header.stamp, message.header.frame_id = answer.id, messages.BASE_FRAME
        message.twist.linear.x = float(cap)
        self._advice.publish(message)

    def starved(self, now: float) -> bool:
        """Return whether the scene or the camera is silent."""
        return self._scene.silent(now) or self._camera.silent(now)

    def problems(self, now: float) -> list[str]:
        """Return what is wrong with the scene and the camera."""
        return [text for source in (self._scene, self._camera) if (text := source.problem(now))]

    def details(self) -> dict[str, str]:
        """Return the start of the last reply."""
        return {"last reply": self._said}

    def _on_image(self) -> None:
        self._stamp = self._scene.stamp
