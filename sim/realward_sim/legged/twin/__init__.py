"""Simulated legged robots, on other physics than training's."""
