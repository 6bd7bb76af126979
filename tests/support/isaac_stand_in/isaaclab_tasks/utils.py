from isaaclab_tasks.go2 import Config


def parse_env_cfg(task_name, device="cuda:0", num_envs=None, use_fabric=None):
    config = Config()
    config.scene.num_envs = num_envs
    return config
