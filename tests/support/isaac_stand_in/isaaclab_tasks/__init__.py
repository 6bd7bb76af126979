import gymnasium
from isaaclab import events

if "app" not in events:
    raise ModuleNotFoundError("No module named 'omni.physics'")

gymnasium.register(
    "StandIn-Go2-v0",
    entry_point="isaaclab_tasks.go2:Go2",
    kwargs={"env_cfg_entry_point": "isaaclab_tasks.go2:Config"},
)
