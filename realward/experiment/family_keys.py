"""Types the config of a verb in which some keys are for one robot family only."""

from collections.abc import Mapping
from typing import Any

from realward.experiment import idle_keys
from realward.experiment.keys import Keys
from realward.experiment.settings import Typed, typed
from realward_hardware.errors import InputError, suggest


def own_settings(schema: type[Typed], values: Mapping[str, Any]) -> Typed:
    """The settings of the family's `schema`, which leave out the keys of other families."""
    return typed(schema, {key: values[key] for key in _keys_of(schema) if key in values})


def refuse_idle(verb: str, keys: Keys, settings: Typed, reason: str) -> None:
    """Refuse each typed key that cannot act. `reason` is for those that `settings` lack."""
    own = _keys_of(type(settings))
    for key in keys.where(lambda key: key.typed and key.word.startswith("+")):
        if (name := key.name.split(".")[0]) not in own:  # Hydra has not checked an added key
            raise InputError(f"There is no key {name!r} for this robot. {suggest(name, own)}")
    others = [name for name in idle_keys.typed_names(keys) if name.split(".")[0] not in own]
    idle_keys.refuse_found(dict.fromkeys(others, reason) | idle_keys.found(verb, keys, settings))


def _keys_of(schema: type[Typed]) -> list[str]:
    return [field.alias or name for name, field in schema.model_fields.items()]
