"""Runs a bundle's network with ONNX Runtime."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime

from realward_hardware.bundle import NETWORK, TEST_VECTORS, Bundle
from realward_hardware.channels import NEXT_STATE, STATE, Array, Values
from realward_hardware.errors import CheckError, InputError, suggest
from realward_hardware.manifest import Manifest

TOLERANCE = 1e-4
"""The most by which two implementations of a policy may differ; see `disagreement`."""

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}


def _provider_chain(provider: str) -> list[Any]:
    """The provider, followed by those that run the operators which it lacks."""
    if provider not in PROVIDERS:
        raise InputError(f"There is no provider {provider!r}. {suggest(provider, PROVIDERS)}")
    if PROVIDERS[provider] not in (present := onnxruntime.get_available_providers()):
        raise InputError(
            f"The provider {provider!r} is not in this ONNX Runtime, which has "
            f"{', '.join(present)}. Install onnxruntime-gpu in its place."
        )
    # TF32 keeps 10 bits of each product, too few to match the test vectors.
    chain = [PROVIDERS["tensorrt"], (PROVIDERS["cuda"], {"use_tf32": "0"}), PROVIDERS["cpu"]]
    return chain[("tensorrt", "cuda", "cpu").index(provider) :]


def session_options() -> Any:
    """ONNX Runtime's options for a network that runs in or beside a control loop."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # for a steady latency
    options.log_severity_level = 4  # errors arrive as exceptions
    return options


class Network:
    """A bundle's stateless graph: from batched inputs and `state` to outputs and `next_state`."""

    def __init__(self, onnx: bytes, manifest: Manifest, provider: str = "cpu") -> None:
        chain = _provider_chain(provider)
        try:
            self._session = onnxruntime.InferenceSession(onnx, session_options(), chain)
        except Exception as error:  # ONNX Runtime's errors have no narrower common base
            raise InputError(f"ONNX Runtime cannot load {NETWORK}: {error}") from None
        # Left to itself, ONNX Runtime falls back to the CPU, both on loading and in mid-run.
        self._session.disable_fallback()
        if self._session.get_providers()[0] != PROVIDERS[provider]:
            raise InputError(
                f"The provider {provider!r} did not start. Check that the GPU's driver and "
                "libraries are the versions that this ONNX Runtime was built for."
            )
        for channels, state, ends in (
            (manifest.inputs, STATE, self._session.get_inputs()),
            (manifest.outputs, NEXT_STATE, self._session.get_outputs()),
        ):
            listed = {channel.name: list(channel.shape) for channel in channels}
            if manifest.state_size:
                listed[state] = [manifest.state_size]
            found = {end.name: end.shape[1:] for end in ends}
            if found != listed:
                raise InputError(f"{NETWORK} has {found}, but the manifest lists {listed}.")
        self._inputs = [end.name for end in self._session.get_inputs()]
        self._outputs = [end.name for end in self._session.get_outputs()]

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        """Run the graph on a batch, given and returned by channel name."""
        results = self._session.run(self._outputs, {name: batch[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))


def disagreement(manifest: Manifest, got: Values, expected: Values) -> float:
    """The largest relative difference between two sets of outputs; infinite if any is not finite.

    A command's difference is relative to its actuator's range, and any other to 1 + |expected|.
    """
    spans = {c.name: np.subtract(c.high, c.low) for c in manifest.outputs if c.low}
    names = [c.name for c in manifest.outputs]
    if manifest.state_size:
        names.append(NEXT_STATE)
    worst = 0.0
    for name in names:
        if not (np.isfinite(got[name]).all() and np.isfinite(expected[name]).all()):
            return float("inf")
        scale = np.maximum(spans.get(name, 1 + np.abs(expected[name])), 1e-9)
        worst = max(worst, float((np.abs(got[name] - expected[name]) / scale).max()))
    return worst


def checked_network(bundle: Bundle, provider: str = "cpu") -> Network:
    """Load the bundle's network, and raise CheckError unless it reproduces its test vectors."""
    network = Network(bundle.files[NETWORK], bundle.manifest, provider)
    vectors = bundle.test_vectors()
    try:
        error = disagreement(bundle.manifest, network(vectors), vectors)
    except KeyError as missing:
        raise InputError(f"{bundle.folder / TEST_VECTORS} has no {missing}.") from None
    if error > TOLERANCE:
        raise CheckError(
            f"On this machine {bundle.folder} differs from its test vectors by {error:.2g}, "
            f"beyond the tolerance of {TOLERANCE:g}. Do not run it on a robot."
        )
    return network


class PolicyRunner:
    """Runs a bundle's policy for one robot, and keeps its recurrent state between steps."""

    def __init__(self, bundle: Bundle, provider: str = "cpu") -> None:
        self.manifest = bundle.manifest
        self._network = checked_network(bundle, provider)
        self.reset()

    @property
    def state(self) -> Array:
        """The recurrent state that the next step will start from."""
        return self._state[0]

    def reset(self) -> None:
        """Zero the recurrent state, to start an episode."""
        self._state: Array = np.zeros((1, self.manifest.state_size), np.float32)

    def step(self, inputs: Values) -> dict[str, Array]:
        """The outputs for one robot's inputs, by channel name. Call it at the manifest's rate."""
        batch = {STATE: self._state}
        for channel in self.manifest.inputs:
            if channel.name not in inputs:
                raise InputError(f"The policy needs the input {channel.name!r}, which is missing.")
            value = np.asarray(inputs[channel.name], dtype=channel.dtype)
            if value.shape != channel.shape:
                raise InputError(f"{channel.name} has shape {value.shape}, not {channel.shape}.")
            batch[channel.name] = value[None]
        results = self._network(batch)
        self._state = results.pop(NEXT_STATE, self._state)
        return {name: value[0] for name, value in results.items()}
