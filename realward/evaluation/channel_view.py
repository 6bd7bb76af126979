"""Channels that are fetched only when they are read, since an image is rendered only then."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor

from realward_hardware.channels import Channel

_UNREAD: Any = object()


class ChannelView(Mapping[str, Tensor]):
    """A read-only dict of these channel names, whose values come from `read(name)`."""

    def __init__(self, names: Sequence[str], read: Callable[[str], Tensor]) -> None:
        self._names, self._read = names, read

    def __getitem__(self, name: str) -> Tensor:
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<channels {', '.join(self._names)}>"


if TYPE_CHECKING:
    _Dict = dict[str, Tensor]
else:

    class _Dict(MutableMapping, dict):
        """A dict in which every way of reading goes through `__getitem__`."""

        __getitem__, __setitem__, __delitem__ = dict.__getitem__, dict.__setitem__, dict.__delitem__
        __contains__, __len__ = dict.__contains__, dict.__len__

        def __iter__(self) -> Iterator[str]:  # were it dict's own, `dict(x)` would read directly
            return dict.__iter__(self)


class Observation(_Dict):
    """A dict for a user's code to edit or keep. `read(name)` must give a copy, or a KeyError.

    Images are fetched on first use, and all other channels at once.
    """

    def __init__(self, channels: Sequence[Channel], read: Callable[[str], Tensor]) -> None:
        super().__init__({c.name: _UNREAD if len(c.shape) >= 3 else read(c.name) for c in channels})
        self._read = read

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            self._read(name)  # its error may say why there is no such channel
        if super().__getitem__(name) is _UNREAD:
            self[name] = self._read(name)
        return super().__getitem__(name)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
