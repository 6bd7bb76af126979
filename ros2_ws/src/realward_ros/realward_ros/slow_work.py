"""What `inference_node` asks of a slow model, and does with the answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from realward_hardware.errors import InputError
from realward_hardware.inference import Answer, InferenceService, Limits, model_command
from realward_ros.node import Program

DEADLINE, MAX_DEADLINE, MAX_ADDED_LATENCY = 30.0, 600.0, 10.0  # s


class Work(ABC):
    """`ask` is called while the model is idle, so that no observation ages in the queue."""

    service: InferenceService
    problem_topic: str | None = None  # where the driver should hear why there are no answers

    @abstractmethod
    def ask(self, now: float) -> None: ...

    @abstractmethod
    def use(self, answer: Answer) -> None:
        """Raises InputError for a reply that is of no use."""

    @abstractmethod
    def starved(self, now: float) -> bool:
        """Whether an input is unfit. Unlike `problems`, it is quick."""

    @abstractmethod
    def problems(self, now: float) -> list[str]: ...

    @abstractmethod
    def details(self) -> dict[str, str]: ...

    def warning(self, now: float) -> str:
        """Called on every poll, busy or not. Says why it is not asking, where that is no fault."""
        return ""

    def close(self) -> None:
        self.service.close()


def start_service(
    program: Program, factory: str, options: Mapping[str, Any], niceness: int
) -> InferenceService:
    """Call it once all other parameters are read: a misspelt one should not cost a model's load."""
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
