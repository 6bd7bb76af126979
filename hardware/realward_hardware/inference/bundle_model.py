"""A bundle as a model of the service, with the sentence encoder that its manifest names."""

import functools

from realward_hardware.bundle import NETWORK, Bundle
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.inference.server import Model
from realward_hardware.inference.wire import Payload
from realward_hardware.robots.arm import INSTRUCTION, INSTRUCTION_TEXT
from realward_hardware.runtime import PolicyRunner
from realward_hardware.sentences import open_encoder


def load(folder: str, checksum: str, provider: str = "cpu", encoder: str = "") -> Model:
    """The service's model factory for a bundle.

    A payload has the input channels, with `instruction_text` in place of `instruction`. `checksum`
    is the network's, so that a restart cannot load a different policy.
    """
    bundle = Bundle.load(folder)
    if bundle.manifest.checksums[NETWORK] != checksum:
        raise InputError(f"The bundle {folder} has changed since it was first loaded.")
    policy = PolicyRunner(bundle, provider)
    if not any(channel.name == INSTRUCTION.name for channel in bundle.manifest.inputs):
        return lambda payloads: map(policy.step, payloads)
    sentences = open_encoder(bundle.manifest, encoder)

    @functools.lru_cache(maxsize=1)
    def embedded(text: str) -> Array:
        return sentences.encode([text])[0]

    def answer(payload: Payload) -> Payload:
        told = {INSTRUCTION.name: embedded(payload[INSTRUCTION_TEXT.name])}
        return told | policy.step({**payload, **told})

    return lambda payloads: map(answer, payloads)
