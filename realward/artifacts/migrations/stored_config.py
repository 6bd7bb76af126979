"""A stored config, as a migration step reads and changes it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from realward_hardware.channels import Channel


@dataclass(frozen=True)
class StoredConfig:
    """A config's nested `values`, addressed by dotted keys such as `task.kind`."""

    values: dict[str, Any]
    outputs: Sequence[Channel] = ()  # the action channels of training, if they were stored
    records_inputs: bool = False  # whether it was stored with a record of its input files

    def get(self, key: str, default: Any = None) -> Any:
        """Returns the value of `key`, or `default` if the config has no such key."""
        section, name = self._locate(key)
        return section.get(name, default)

    def set(self, key: str, value: Any) -> None:
        """Sets `key` to a copy of `value`, adding any section that is missing."""
        *groups, name = key.split(".")
        section = self.values
        for group in groups:
            if not isinstance(section.get(group), dict):
                section[group] = {}
            section = section[group]
        section[name] = copy.deepcopy(value)

    def fill(self, values: Mapping[str, Any]) -> None:
        """Sets those of these keys that the config lacks."""
        for key, value in values.items():
            if key not in self:
                self.set(key, value)

    def __contains__(self, key: str) -> bool:
        section, name = self._locate(key)
        return name in section

    def _locate(self, key: str) -> tuple[dict[str, Any], str]:
        *groups, name = key.split(".")
        section: Any = self.values
        for group in groups:
            section = section.get(group) if isinstance(section, dict) else None
        return section if isinstance(section, dict) else {}, name
