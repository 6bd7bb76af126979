"""Heads turn an encoder's code into actions, or a distribution of them. `head=` chooses one."""

from realward_policies.heads.head import AUTO, Head, HeadSettings, LinearHead

__all__ = ["AUTO", "Head", "HeadSettings", "LinearHead"]
