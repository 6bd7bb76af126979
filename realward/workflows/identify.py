"""`realward identify`: fits the training simulator to a robot's log."""

import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from realward import registry
from realward.artifacts import folders, results
from realward.experiment import composition, family_keys, idle_keys
from realward.experiment.keys import Keys
from realward.experiment.settings import use_machine
from realward.identification import fit_file, validation
from realward.identification.estimate import estimate
from realward.identification.log import Log
from realward.identification.model import Centres, Estimate, Model, Trial
from realward.identification.readers import column_map, read_log
from realward.identification.settings import IdentifySettings
from realward.identification.windows import Windows
from realward_hardware.errors import InputError, suggest
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Evaluation

PARAMETERS = "parameters.json"
HELD_OUT = 0.3  # of the usable windows, without validate=
FEWEST_WINDOWS = 6  # to fit on; with fewer, an interval means little


@dataclass(frozen=True)
class IdentifyJob:
    """A fit to make. `given` names the keys that the user typed, which a log may leave idle."""

    settings: IdentifySettings
    model_class: type[Model]
    given: Collection[str] = ()


def parse(keys: Keys) -> IdentifyJob:
    """The fit that these keys ask for."""
    registry.load_plugins(keys.plugins)
    fitted = [family for family in registry.families().values() if family.fit_model]
    robots = ", ".join(name for family in fitted for name in family.robots or [family.name])
    for key, what in (("robot", f"NAME, such as {robots}"), ("log", "FILE")):
        if keys.text(key) is None:
            raise InputError(f"Name the {key}, with {key}={what}.")
    known = Keys.parse(f"++{word.lstrip('+')}" for word in keys.only("known.*").words)
    values = composition.compose("identify", keys.without("known.*") + known)
    family = registry.family(values["robot"].get("kind"))
    if not family.fit_model:
        raise InputError(f"A robot of the kind {family.name} has no fit. Choose from: {robots}.")
    model_class = registry.resolve(family.fit_model)
    settings = family_keys.own_settings(model_class.settings_class, values)
    family_keys.refuse_idle("identify", keys, settings, "it is for another robot's log")
    return IdentifyJob(settings, model_class, list(idle_keys.typed_names(keys)))


def run(job: IdentifyJob) -> results.Result:
    """Fit the log, and write the parameters, the report and, if it passed, `fit.yaml`."""
    settings = job.settings
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    evaluation = identify(job)
    name = fit_file.name_of(settings.robot.model_dump())
    with folders.new_folder(settings.out, f"identify-{name}") as folder:
        config = settings.model_dump(mode="json", by_alias=True)
        try:
            return results.finish(folder, "identify", f"Fit of {name}", evaluation, config)
        finally:  # last, so that no trouble with the terminal can lose the fit
            print(*evaluation.notes, sep="\n")


def identify(job: IdentifyJob) -> Evaluation:
    """Fit the log and score the fit on held-out data, writing nothing."""
    settings = job.settings
    began, robot = time.perf_counter(), settings.robot.model_dump()
    use_machine("cpu", settings.threads)
    log = _open(settings.log, job)
    other = _open(settings.validation, job) if settings.validation else None
    _refuse_idle(job, [log, other] if other else [log])
    model = job.model_class.of(settings, log)
    _require_known(settings.known, model)
    trial = model.trial(log)
    held_trial, fitted, held, notes = _split(settings, model, trial, other)
    estimates = estimate(model, trial, fitted, settings.known)
    centres = Centres(estimates, settings.spread)
    comparisons = validation.compare(model, held_trial, held, centres)
    headline = model.headline(held_trial, comparisons)
    nominal_error, fitted_error, identified_error = headline.errors().tolist()
    metrics = {"nominal_error": nominal_error, "fitted_error": fitted_error}
    metrics["identified_error"] = identified_error
    own_plot = all(headline is not other for other in comparisons.values())
    plots = validation.plots_of(headline, ("",)) if own_plot else []
    for name, comparison in comparisons.items():
        plots += validation.plots_of(comparison, held_trial.outputs[name].labels)
        if comparison is not headline:
            kinds = (f"{kind}_{name}_error" for kind in ("nominal", "fitted", "identified"))
            metrics |= dict(zip(kinds, comparison.errors().tolist(), strict=True))
    metrics |= {"fitted_seconds": fitted.seconds, "held_out_seconds": held.seconds}
    metrics["fit_seconds"] = time.perf_counter() - began

    hidden = {name for name, parameter in model.parameters.items() if not parameter.shown}
    shown = {name: found for name, found in estimates.items() if name not in hidden}
    failures = []
    if validation.opposed(headline):
        failures.append(
            f"The measured {headline.title} is the opposite of what the commands should give. "
            "Check the signs: in a column map, a leading - reverses a column."
        )
    if not any(found.identified for name, found in shown.items() if name not in settings.known):
        failures.append("This log identifies no parameter. Check its units, signs and timing.")
    failures = failures or validation.shortfalls(headline, comparisons)
    files = {PARAMETERS: _to_json(shown)}
    if not failures:
        fit = fit_file.Fit(robot["kind"], fit_file.name_of(robot), *model.configs(centres))
        files[fit_file.FILE] = fit.to_yaml()
    notes = [
        *(_described(name, found, name in settings.known) for name, found in shown.items()),
        f"Intervals are of 95%. nominal_error and fitted_error are the RMS error of the "
        f"{headline.title}, in {headline.unit}, on data that the fit never saw.",
        *dict.fromkeys([*log.notes, *trial.notes, *notes, *model.remarks(centres), *centres.notes]),
    ]
    source = "The simulator's predictions are held against the log named above."
    return Evaluation(metrics, plots, [], failures, notes, files, source=source)


def _open(name: str, job: IdentifyJob) -> Log:
    settings = job.settings
    columns = column_map.read_map(user_path(settings.columns)) if settings.columns else None
    log = read_log(user_path(name), columns, job.model_class.signals)
    robot = fit_file.name_of(settings.robot.model_dump())
    if log.robot not in (None, robot):
        raise InputError(f"{name} is a recording of the robot {log.robot}, not of {robot}.")
    return log


def _refuse_idle(job: IdentifyJob, logs: list[Log]) -> None:
    reasons = job.model_class.idle_keys(logs)
    if all(log.robot for log in logs):
        reasons["columns"] = "a recording names its own signals"
    idle_keys.refuse_found({key: why for key, why in reasons.items() if key in job.given})


def _require_known(known: Mapping[str, float], model: Model) -> None:
    for name, value in known.items():
        if name not in model.parameters:
            raise InputError(f"known.{name} is no parameter. {suggest(name, model.parameters)}")
        parameter = model.parameters[name]
        if not parameter.bounds[0] <= value <= parameter.bounds[1]:
            span = " to ".join(f"{bound:.3g}" for bound in parameter.bounds)
            raise InputError(f"known.{name}={value:g} is not within {span} {parameter.unit}.")
    if known.keys() == model.parameters.keys():
        raise InputError("known= leaves nothing to fit.")


def _split(
    settings: IdentifySettings, model: Model, trial: Trial, other: Log | None
) -> tuple[Trial, Windows, Windows, list[str]]:
    """The trial to validate on, the windows to fit, those held out, and notes."""
    log, windows, notes = trial.log, trial.windows, []
    if other and settings.validation:
        held_trial = model.trial(other)
        fitted, held, notes = windows, held_trial.windows, [*other.notes, *held_trial.notes]
        if not len(held):
            raise InputError(f"{other.name} has no usable stretch of motion to validate on.")
        if user_path(settings.validation).samefile(user_path(settings.log)):
            raise InputError("validate= is the log itself. Leave it out, to hold out the tail.")
    else:
        count = round((1 - HELD_OUT) * len(windows))
        held_trial, fitted, held = trial, windows[:count], windows[count:]
    if len(fitted) < FEWEST_WINDOWS:
        least = windows.step * windows.length * FEWEST_WINDOWS
        raise InputError(
            f"{log.name} has {fitted.seconds:.3g} s to fit on, of motion under control and without "
            f"gaps. At least {least:g} s are needed, besides what is held out."
        )
    if max(fitted.seconds, held.seconds) > model.most_seconds + 1e-6:
        notes.append(f"The log is long, so {model.most_seconds:g} s from all over it were used.")
    return held_trial, fitted.thinned(model.most_seconds), held.thinned(model.most_seconds), notes


def _described(name: str, found: Estimate, given: bool) -> str:
    unit = "" if found.unit == "1" else f" {found.unit}"
    if given:
        return f"{name}: {found.value:.4g}{unit}, as given"
    if not found.identified:
        return f"{name}: not identified by this log"
    low, high = found.interval
    return f"{name}: {found.value:.4g}{unit} ({low:.4g} to {high:.4g})"


def _to_json(estimates: Mapping[str, Estimate]) -> bytes:
    described = {
        name: {
            "identifiable": found.identified,
            "value": found.value if found.identified else None,
            "interval": found.interval if found.identified else None,
            "unit": found.unit,
        }
        for name, found in estimates.items()
    }
    return (json.dumps(described, indent=2) + "\n").encode()
