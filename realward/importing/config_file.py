"""Reads another trainer's YAML as plain data. No tag in it makes Python build or call anything."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from realward_hardware.errors import InputError
from realward_hardware.user_files import decode

MAX_BYTES = 2**20
MAX_KEYS = 10_000  # in one mapping; merge keys could otherwise multiply without end


class Foreign(BaseModel):
    """The part of a foreign config that decides what the policy does. The rest is ignored."""

    model_config = ConfigDict(extra="ignore", frozen=True)


def _listed(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value  # a live config holds tensors
    return value if isinstance(value, list | tuple) else [value]


Item = TypeVar("Item")
OneOrMore = Annotated[tuple[Item, ...], BeforeValidator(_listed)]
Schema = TypeVar("Schema", bound=BaseModel)


class _PythonObject:
    """Stands for a tagged value. It fits no field, so one that matters is refused."""


class _Loader(yaml.SafeLoader):
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value if not hasattr(node, "flattened") else ():
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"{key.value} is set twice", key.start_mark
                    )
                seen.add(key.value)
        node.flattened = True  # type: ignore[attr-defined]
        super().flatten_mapping(node)
        if len(node.value) > MAX_KEYS:
            raise yaml.MarkedYAMLError(None, None, f"over {MAX_KEYS} keys", node.start_mark)

    def tagged(self, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            if tag.endswith(":python/tuple"):
                return self.construct_sequence(node)
            if tag.endswith(":builtins.slice") and len(node.value) == 3:
                return slice(*self.construct_sequence(node))
        return _PythonObject()


_Loader.add_multi_constructor("", _Loader.tagged)


def read_yaml(path: Path) -> dict[str, Any]:
    """Reads a config file as plain data, refusing one that is too large or sets a key twice."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB for a config.")
    try:
        content = yaml.load(decode(path.read_bytes()), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError) as error:
        raise InputError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path} is not a config: it holds no keys.")
    return content


@contextlib.contextmanager
def checked(where: str) -> Iterator[None]:
    """Turns a failed validation into an InputError that names the key below `where`."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        # Pydantic also lists the branches of unions, whose names have brackets.
        parts = [str(part) for part in first["loc"] if "[" not in str(part)]
        key, value = ".".join(filter(None, [where, *parts])), first["input"]
        if first["type"] == "missing":
            raise InputError(f"{key} is missing.") from None
        shown = f"={value!r:.60}" if isinstance(value, str | int | float | None) else ""
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        reason = reason.partition(" or instance of ")[0]
        raise InputError(f"{key}{shown} is not possible: {reason}.") from None


def parsed(schema: type[Schema], values: Any, where: str = "") -> Schema:
    """Validates foreign `values`, naming any bad key as one below `where`."""
    with checked(where):
        return schema.model_validate(values)
