from types import SimpleNamespace

from isaaclab import events


def get_context():
    return SimpleNamespace(new_stage=lambda: events.append("stage"))
