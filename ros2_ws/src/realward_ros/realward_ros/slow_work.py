"""What `inference_node` asks of a slow model, and does with the answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from realward_hardware.errors import InputError
from realward_hardware.inference import Answer, InferenceService, Limits, model_command
from realward_ros.node import Program

DEADLINE, MAX_DEADLINE, MAX_ADDED_LATENCY = 30.0, 600.0, 10.0  # s


class Work(ABC):
    """One use of a slow model: what to ask it, and what to do with its answers."""

    service: InferenceService
    problem_topic: str | None = None  # where the driver should hear why there are no answers

    @abstractmethod
    def ask(self, now: float) -> None:
        """Submit a request if the inputs allow. It is called only while the model is idle."""

    @abstractmethod
    def use(self, answer: Answer) -> None:
        """Act on an answer, or raise InputError if it is of no use."""

    @abstractmethod
    def starved(self, now: float) -> bool:
        """Return whether an input is missing or unusable. Unlike `problems`, it is quick."""

    @abstractmethod
    def problems(self, now: float) -> list[str]:
        """Return what is wrong with each input."""

    @abstractmethod
    def details(self) -> dict[str, str]:
        """Return further values for the diagnostics."""

    def warning(self, now: float) -> str:
        """Return why it is not asking, where that is no fault. It is called on every poll."""
        return ""

    def close(self) -> None:
        """End the model's process."""
        self.service.close()


def start_service(
    program: Program, factory: str, options: Mapping[str, Any], niceness: int
) -> InferenceService:
    """Start a model's process. Call it last, since it first refuses parameters that are unread."""
    limits = Limits(
        batch_size=1,
        queue_size=1,
        deadline=program.positive("model_deadline", DEADLINE, MAX_DEADLINE),
        threads=program.parameter("model_threads", 1),
        niceness=program.parameter("model_niceness", niceness),
    )
    if (latency := program.parameter("added_latency", 0.0)) > MAX_ADDED_LATENCY:
        raise InputError(f"added_latency is {latency:g}, but at most {MAX_ADDED_LATENCY:g} s.")
    command = model_command(factory, options, latency)
    program.refuse_unknown_parameters()
    program.node.get_logger().info(f"Loading the model, with {program.settings()}")
    return InferenceService(command, limits)
