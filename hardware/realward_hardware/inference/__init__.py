"""Slow models behind a queue, each in a process of its own. The caller never waits."""

from realward_hardware.inference.batching import Answer, Limits, Statistics
from realward_hardware.inference.process import ModelError
from realward_hardware.inference.server import Model, model_command
from realward_hardware.inference.service import InferenceService
from realward_hardware.inference.wire import Payload

__all__ = [
    "Answer",
    "InferenceService",
    "Limits",
    "Model",
    "ModelError",
    "Payload",
    "Statistics",
    "model_command",
]
