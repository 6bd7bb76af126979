"""Copies a run's metrics to Weights & Biases. The run folder stays the record."""

import contextlib
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from typing_extensions import override

from realward.artifacts.folders import write_atomically
from realward_hardware.errors import InputError, missing_extra
from realward_sim.interfaces import Command, IdleKeys, Settings

RUN_ID = "wandb_id"
"""In the run folder, so that a resumed run continues the same charts."""
STEPS = "env_steps"


class WandbSettings(Settings):
    """Where in Weights & Biases to log. Naming a `project` turns it on."""

    project: str | None = None
    entity: str | None = None
    group: str | None = None
    mode: Literal["online", "offline"] = "online"

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if self.project is None:
            yield ["entity", "group", "mode"], "only wandb.project=NAME turns that logging on"

    def require_usable(self) -> None:
        """Raises InputError if logging is on, but its library or its key is missing."""
        if self.project is None:
            return
        wandb = _library()
        if self.mode == "online" and not wandb.login(prompt=False, verify=False):
            raise InputError(
                "wandb.project needs a key: run `wandb login`, set WANDB_API_KEY, or use "
                "wandb.mode=offline."
            )


def _library() -> ModuleType:
    try:
        import wandb
    except ImportError as error:
        raise missing_extra("wandb.project", "wandb", error) from None
    return wandb


class WandbLog:
    """Logs to a run of Weights & Biases, if there is one. Its failure never stops training."""

    def __init__(self, run: Any = None) -> None:
        self._run = run

    def record(self, env_steps: int, metrics: Mapping[str, float]) -> None:
        """Log one iteration's metrics."""
        with self._guarded():
            if self._run:
                self._run.log({**metrics, STEPS: env_steps})

    def conclude(self, metrics: Mapping[str, float]) -> None:
        """Put the final evaluation into the run's summary."""
        with self._guarded():
            if self._run:
                self._run.summary.update(dict(metrics))

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its process and sockets fail in many ways
            self._run = None
            print(f"Note: Weights & Biases gets no more of this run: {error}", file=sys.stderr)


@contextlib.contextmanager
def opened(settings: WandbSettings, folder: Path, config: Mapping[str, Any]) -> Iterator[WandbLog]:
    """Start logging the run in `folder`, or go on with its charts if it is resumed."""
    if settings.project is None:
        yield WandbLog()
        return
    wandb, id_file = _library(), folder / RUN_ID
    if not id_file.exists():
        write_atomically(id_file, uuid.uuid4().hex.encode())
    try:
        run = wandb.init(
            **settings.model_dump(),
            id=id_file.read_text("utf-8").strip(),
            resume="allow" if settings.mode == "online" else None,
            name=f"{config['name']}-seed{config['seed']}",
            dir=folder,
            config=dict(config),
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
    except wandb.Error as error:
        raise InputError(
            f"Weights & Biases refused this run: {error} Go on with resume={folder}"
        ) from None
    with run:
        # Not its own step, which may never go back, as a run does to its last checkpoint.
        run.define_metric("*", step_metric=STEPS)
        yield WandbLog(run)
