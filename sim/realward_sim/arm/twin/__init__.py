"""A simulated SO-101, on other physics than training's."""
