"""The `realward` command. It imports a workflow only to run it, so that help is instant."""

import argparse
import errno
import gc
import sys
from collections.abc import Callable, Sequence
from importlib import resources

from realward import registry
from realward.families import Verb
from realward.version import __version__
from realward.workflows import isolation
from realward_hardware.errors import CheckError, RealwardError
from realward_hardware.tools.console import never_fail_on_encoding

_CORE_VERBS = {  # the module in `workflows`, and the summary
    "train": ("train", "train a policy, with checkpoints and a final evaluation"),
    "eval": ("evaluate", "score a policy in closed loop"),
    "view": ("view", "watch and drive a policy in a browser, or play a recording"),
    "export": ("export", "write a bundle, and check each format against the trained policy"),
    "rehearse": ("rehearse", "run a bundle through the robot runtime against a twin"),
    "import": ("import_policy", "make a bundle of a locomotion policy that was trained elsewhere"),
    "identify": ("identify", "fit the simulator to a robot's log, for train and rehearse"),
    "twin": ("twin", "run a simulated robot in real time, for a driver to talk to"),
    "list": ("listing", "show the experiments, config options and pretrained bundles"),
    "doctor": ("doctor", "show what this machine can run, and how to get the rest"),
}
_BAD_PATH = (
    errno.EACCES,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
    errno.EROFS,
)


def verbs() -> dict[str, Verb]:
    """Every verb by name: those of the core, and then those of the robot families."""
    core = {
        name: Verb(f"realward.workflows.{module}", summary)
        for name, (module, summary) in _CORE_VERBS.items()
    }
    return core | {k: verb for k, verb in registry.merged("verbs").items() if k not in core}


def _keys_of(verb: str) -> str | None:
    """A verb's own config file, whose comments are its reference."""
    for folder in (resources.files("realward.configs"), *registry.config_folders()):
        if (config := folder / f"{verb}.yaml").is_file():
            text = config.read_text("utf-8").partition("\n# Hydra's own")[0]
            return f"keys and defaults:\n\n{text}"
    return None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="realward", description="Train a robot policy, export it, and rehearse the export."
    )
    parser.add_argument("--version", action="version", version=f"realward {__version__}")
    choices = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, verb in verbs().items():
        keys = _keys_of(name)
        options = choices.add_parser(
            name,
            help=verb.summary,
            description=f"{verb.summary[:1].upper()}{verb.summary[1:]}.",
            usage=f"realward {name} [options] [key=value ...]" if keys else f"realward {name}",
            epilog=keys,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        if name == "train":
            options.add_argument(
                "-m", "--multirun", action="store_true", help="sweep, as in seed=0,1,2"
            )
        if name in ("train", "eval", "view"):
            options.add_argument("--config-dir", metavar="DIR", help="more config groups")
    return parser


def run(arguments: Sequence[str]) -> int:
    """Run the command in this process, and return its exit status."""
    return _run(arguments, imported=lambda: None)


def _run(arguments: Sequence[str], imported: Callable[[], None]) -> int:
    never_fail_on_encoding()
    parser = _parser()
    try:
        known, words = parser.parse_known_args(arguments)
        options = vars(known)
        verb = options.pop("verb")
        if stray := [word for word in words if word.startswith("-") or not _keys_of(verb)]:
            parser.error(f"{verb} does not take {stray[0]}. See: realward {verb} --help")
    except SystemExit as stop:  # argparse has printed the help, or what is wrong
        return int(stop.code or 0)
    try:
        with isolation.workflow(verbs()[verb].module) as workflow:
            from realward.experiment.keys import Keys

            imported()
            result = workflow.run(workflow.parse(Keys.parse(words, **options)))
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
    """Run the command that started this process, and exit with its status."""
    gc.disable()  # imports make a million lasting objects, and a search for cycles finds few
    status = _run(sys.argv[1:], imported=_collect_again)
    if isaac := sys.modules.get("realward_sim.isaac.launch"):
        isaac.shut_down(status)  # closing Isaac Sim may end the process
    sys.exit(status)


def _collect_again() -> None:
    gc.freeze()  # later searches skip those objects, and so does the one at exit
    gc.set_threshold(10_000)  # engines are imported later
    gc.enable()
