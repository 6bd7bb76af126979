"""Starts Isaac Lab in the order that its release wants, and keeps the process's one environment.

2.3 needs its app before anything else is imported. 3.0 reads the task's config first, and starts
Isaac Sim only if that needs it.
"""

import atexit
import contextlib
import difflib
import importlib
import importlib.util
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium

from realward_hardware.errors import InputError, RealwardError

CONFIG_ENTRY = "env_cfg_entry_point"


class _Process:
    def __init__(self) -> None:
        self.task_modules: list[str] = []
        self.app: Any = None  # 2.3's
        self.launch: contextlib.ExitStack | None = None  # 3.0's
        self.env: Any = None


_process = _Process()


def import_once_started(module: str) -> None:
    """Defer a module that registers tasks, since 2.3 cannot import it before its app runs."""
    _process.task_modules.append(module)


def is_installed() -> bool:
    """Return whether Isaac Lab is installed, without importing it: 2.3 would start Isaac Sim."""
    if "isaaclab" in sys.modules:
        return True
    found = importlib.util.find_spec("isaaclab")
    return bool(found and found.origin)  # a folder of that name is no installation


def is_release_3() -> bool:
    """Return whether the installed Isaac Lab is 3.0 or later."""
    return hasattr(importlib.import_module("isaaclab.app"), "launch_simulation")


def open_env(
    task: str,
    device: str,
    num_envs: int,
    presets: Sequence[str],
    adjust: Callable[[Any], None],
    cameras: bool,
    verbose: bool,
) -> Any:
    """Open a task's environment, closing any earlier one; `adjust` edits its config in place."""
    if not is_installed():
        raise InputError(
            "sim=isaaclab needs Isaac Lab, which this Python does not have. Install Realward "
            "inside Isaac Lab's environment: see docs/isaaclab.md."
        )
    with _explained(task), _without_arguments():
        _close_env()
        release_3 = is_release_3()
        if not release_3:
            if presets:
                raise InputError("sim.physics and sim.presets need Isaac Lab 3.0.")
            _start_app(device, cameras)
        with _quiet_unless(verbose):
            config = _config_of(task, device, num_envs, {"overrides": presets} if release_3 else {})
        adjust(config)
        if release_3 and _process.launch is None:
            start = importlib.import_module("isaaclab.app").launch_simulation
            stack = contextlib.ExitStack()
            stack.enter_context(start(config, {"device": device, "enable_cameras": cameras}))
            _process.launch = stack
        with _quiet_unless(verbose):
            _process.env = gymnasium.make(task, cfg=config, disable_env_checker=True)
    atexit.unregister(shut_down)
    atexit.register(shut_down)  # last, so that it runs before Isaac Sim's own
    return _process.env


def shut_down(status: int | None = None) -> None:
    """Close the environment and Isaac Sim, which may end the process, with this exit status."""
    if status is None:
        status = int(hasattr(sys, "last_value"))  # set by an uncaught exception
    _close_env()
    sys.stdout.flush()
    sys.stderr.flush()
    launch, app, _process.launch, _process.app = _process.launch, _process.app, None, None
    if launch:
        launch.__exit__(SystemExit, SystemExit(status), None)
    if app and status:
        os._exit(status)  # 2.3's app takes no status, and would report success
    if app:
        app.close()


def _close_env() -> None:
    env, _process.env = _process.env, None
    if env is not None:
        with _quiet_unless(False):
            env.close()


def _start_app(device: str, cameras: bool) -> None:
    if _process.app is not None:
        importlib.import_module("omni.usd").get_context().new_stage()
        return
    from isaaclab.app import AppLauncher

    _process.app = AppLauncher(headless=True, device=device, enable_cameras=cameras).app


def _config_of(task: str, device: str, num_envs: int, more: dict[str, Any]) -> Any:
    for module in ("isaaclab_tasks", *_process.task_modules):
        importlib.import_module(module)
    # Only ids that are registered already: Gymnasium imports whatever comes before a colon.
    known = [name for name, spec in gymnasium.registry.items() if CONFIG_ENTRY in spec.kwargs]
    if task not in known:
        close = difflib.get_close_matches(task, known, n=1)
        advice = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"task.id={task} is not a task of this Isaac Lab.{advice} If a module of yours "
            "registers it, add plugins=[isaaclab:MODULE]."
        )
    parse = importlib.import_module("isaaclab_tasks.utils").parse_env_cfg
    return parse(task, device=device, num_envs=num_envs, **more)


@contextlib.contextmanager
def _explained(task: str) -> Iterator[None]:
    """Turn Isaac Lab's assorted exceptions for a missing asset or preset into an InputError."""
    try:
        yield
    except RealwardError:
        raise
    except Exception as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        raise InputError(
            f"Isaac Lab cannot start {task}. {type(error).__name__}: {error}\n"
            "HYDRA_FULL_ERROR=1 shows where."
        ) from error


@contextlib.contextmanager
def _without_arguments() -> Iterator[None]:
    """Hide our command line from Isaac Sim, which would parse it."""
    arguments, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    finally:
        sys.argv = arguments


def _quiet_unless(verbose: bool) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext() if verbose else contextlib.redirect_stdout(io.StringIO())
