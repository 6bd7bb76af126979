"""Channels that are fetched only when they are read, since an image is rendered only then."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from torch import Tensor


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
