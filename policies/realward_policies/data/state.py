"""Saving an object's state for a checkpoint, by naming its attributes."""

from torch import Tensor

from realward_sim.interfaces import StateTree


class Stateful:
    """Saves the attributes named in `saved`: tensors, JSON values, or what has a `state_dict`."""

    saved: tuple[str, ...] = ()

    def state_dict(self) -> StateTree:
        """The state of each saved attribute, under its name."""
        parts = {name: getattr(self, name) for name in self.saved}
        return {k: v.state_dict() if hasattr(v, "state_dict") else v for k, v in parts.items()}

    def load_state_dict(self, state: StateTree) -> None:
        """Continue exactly from what `state_dict` gave."""
        for name in self.saved:
            own, value = getattr(self, name), state[name]
            if hasattr(own, "load_state_dict"):
                own.load_state_dict(value)
            else:
                is_tensor = isinstance(own, Tensor)
                setattr(self, name, value.to(own.device, copy=True) if is_tensor else value)
