"""A stand-in for Isaac Lab 2.3, which cannot run without Isaac Sim. It has no physics.

It keeps that release's rules: the app starts before anything else is imported, a second
environment needs a new stage, and closing the app ends the process with status 0.
"""

import os
import sys
import types

events = []


class AppLauncher:
    def __init__(self, **options):
        assert "app" not in events, "a process starts one app"
        assert options["headless"]
        assert len(sys.argv) == 1, "Isaac Sim would read these"
        events.append("app")
        self.app = types.SimpleNamespace(close=lambda: os._exit(0))


# As its wheel does: an empty module, with the class hung under it.
sys.modules["isaaclab.app"] = types.ModuleType("isaaclab.app")
sys.modules["isaaclab.app.AppLauncher"] = AppLauncher
