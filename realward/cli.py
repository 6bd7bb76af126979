"""The entry point. It imports a workflow only to run it, so that help is instant."""

import argparse
import errno
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from importlib import resources

from realward import __version__
from realward_hardware.errors import CheckError, RealwardError
from realward_hardware.tools.console import never_fail_on_encoding

# verb: (module, summary)
VERBS = {
    "train": (
        "realward.workflows.train",
        "train a policy, with checkpoints and a final evaluation",
    ),
    "eval": ("realward.workflows.evaluate", "score a policy in closed loop"),
    "export": (
        "realward.workflows.export",
        "write a bundle, and check each format against the trained policy",
    ),
    "rehearse": (
        "realward.workflows.rehearse",
        "run a bundle through the robot runtime against a twin",
    ),
    "import": (
        "realward.workflows.import_policy",
        "make a bundle of a locomotion policy that was trained elsewhere",
    ),
    "identify": (
        "realward.workflows.identify",
        "fit the simulator to a robot's log, for train and rehearse",
    ),
    "twin": (
        "realward.workflows.twin",
        "run a simulated robot in real time, for a driver to talk to",
    ),
    "tune": (
        "realward.families.car.tune",
        "fine-tune a VLM or a CLIP model on the expert's driving, as a teacher",
    ),
    "demonstrate": (
        "realward.families.arm.demonstrate",
        "record the arm's scripted demonstrator as a LeRobot dataset",
    ),
    "score": (
        "realward.families.car.score",
        "recompute the scores in a CARLA leaderboard results file",
    ),
    "list": (
        "realward.workflows.listing",
        "show the experiments, config options and pretrained bundles",
    ),
    "doctor": (
        "realward.workflows.doctor",
        "show what this machine can run, and how to get the rest",
    ),
}
_BAD_PATH = (
    errno.EACCES,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
    errno.EROFS,
)


def _keys_of(verb: str) -> str | None:
    """A verb's own config file, whose comments are its reference."""
    config = resources.files("realward.configs") / f"{verb}.yaml"
    if not config.is_file():
        return None
    return "keys and defaults:\n\n" + config.read_text("utf-8").partition("\n# Hydra's own")[0]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="realward", description="Train a robot policy, export it, and rehearse the export."
    )
    parser.add_argument("--version", action="version", version=f"realward {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for verb, (_, summary) in VERBS.items():
        keys = _keys_of(verb)
        options = verbs.add_parser(
            verb,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"realward {verb}" + " [options] [key=value ...]" * bool(keys),
            epilog=keys,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        if verb == "train":
            options.add_argument(
                "-m", "--multirun", action="store_true", help="sweep, as in seed=0,1,2"
            )
            options.add_argument("--config-dir", metavar="DIR", help="more config groups")
    return parser


class _Notes(logging.Handler):
    """Prints each note once, though a model may be read for every episode."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._seen:
            self._seen.add(text)
            print(text, file=sys.stderr)


def _show_warnings_once() -> None:
    logging.getLogger("realward_sim").handlers = [_Notes()]


def run(arguments: Sequence[str]) -> int:
    """Run the command in this process, and return its exit status."""
    never_fail_on_encoding()
    parser = _parser()
    known, overrides = parser.parse_known_args(arguments)
    options = vars(known)
    verb = options.pop("verb")
    if stray := [word for word in overrides if word.startswith("-") or not _keys_of(verb)]:
        parser.error(f"{verb} does not take {stray[0]}. See: realward {verb} --help")
    # Idle torch threads spin for milliseconds by default, on the cores that simulators need.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    _show_warnings_once()
    try:
        workflow = importlib.import_module(VERBS[verb][0])
        if not hasattr(workflow, "parse"):  # OLD
            workflow.run(overrides, **options)
            return 0
        from realward.experiment.keys import Keys

        result = workflow.run(workflow.parse(Keys.parse(overrides, **options)))
        if result and result.failures:
            raise CheckError("\n  ".join(["FAILED.", *result.failures]))
    except RealwardError as error:
        print(f"realward {verb}: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"realward {verb}: {error}", file=sys.stderr)
        return 2 if error.errno in _BAD_PATH else 1
    except KeyboardInterrupt as stop:
        print(f"realward {verb}: {str(stop) or 'Interrupted.'}", file=sys.stderr)
        return int(getattr(stop, "exit_status", 130))
    return 0


def main() -> None:
    status = run(sys.argv[1:])
    if isaac := sys.modules.get("realward_sim.isaac.launch"):
        isaac.shut_down(status)  # closing Isaac Sim may end the process
    sys.exit(status)
