"""A simulated car, on other physics than training's."""
