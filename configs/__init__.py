"""Hydra config groups, installed as `realward.configs`."""
