"""The robot side: channels, bundles, their runtime and the supervisor. No torch, no simulator."""

__version__ = "0.1.0"
