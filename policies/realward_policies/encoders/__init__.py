"""Encoders turn a policy's features into a code for its head. `model=` chooses one."""

from realward_policies.encoders.mlp import Encoder, ModelSettings

__all__ = ["Encoder", "ModelSettings"]
