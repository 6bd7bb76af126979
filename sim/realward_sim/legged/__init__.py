"""Legged robots on batched MuJoCo: their models, terrain, and velocity tracking."""
