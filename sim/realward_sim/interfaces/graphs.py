"""Records a step's GPU work as CUDA graphs, and replays it without its Python.

This has never been run on a GPU. A replay repeats the same kernels on the same addresses, so a step
must keep its state in place, and pass whatever else it does to `on_host` or `between`.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

import torch

HOST = torch.device("cpu")  # on any other device, reading a value waits for all queued work
Work = Callable[[], object]
_RECORDING: ContextVar["Recording | None"] = ContextVar("recording", default=None)


def on_host(work: Work) -> None:
    """Do `work`, which launches nothing, now and in every replay: counting steps, for example."""
    work()
    if recording := _RECORDING.get():
        recording.parts.append(work)


def between(work: Work) -> None:
    """Do `work` now and in every replay, between two graphs. It may launch a graph of its own.

    MuJoCo Warp needs this. Its solver's loop suspends a capture, which torch does not provide for.
    """
    if recording := _RECORDING.get():
        recording.interrupt(work)
    else:
        work()


class Capturer:
    """Torch's calls for capturing on one GPU. Its graphs share memory, so replay them in order."""

    def __init__(self, device: torch.device, generators: Sequence[torch.Generator]) -> None:
        self._device, self._generators = device, generators
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Work on a stream that can be captured, which the default one cannot."""
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.synchronize(self._device)  # tensors made here are freed on the usual stream

    def begin(self) -> None:
        """Start to capture a graph."""
        torch.cuda.synchronize(self._device)
        self._graph = torch.cuda.CUDAGraph()
        for generator in self._generators:
            self._graph.register_generator_state(generator)
        # NCCL's watchdog thread makes calls that a global capture would take for errors.
        self._graph.capture_begin(self._pool, capture_error_mode="thread_local")

    def end(self) -> Work:
        """Finish the graph, run it, since capturing did not, and return what replays it."""
        self._graph.capture_end()
        self._graph.replay()
        return self._graph.replay


class Recording:
    """One step's graphs, and the `parts` between them, in order."""

    def __init__(self, capturer: Capturer) -> None:
        self._capturer = capturer
        self.parts: list[Work] = []

    @contextlib.contextmanager
    def in_progress(self) -> Iterator[None]:
        """Record what is done within this. By its end, that has also taken effect once."""
        with self._capturer.aside():
            self._capturer.begin()
            before = _RECORDING.set(self)
            try:
                yield
            finally:
                _RECORDING.reset(before)
            self.parts.append(self._capturer.end())

    def interrupt(self, work: Work) -> None:
        """End the present graph, do `work`, and begin the next graph."""
        self.parts += [self._capturer.end(), work]
        work()
        self._capturer.begin()

    def replay(self) -> None:
        """Do the recorded work again."""
        for part in self.parts:
            part()
