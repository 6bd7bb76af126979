"""A simulated Crazyflie, on other physics than training's."""
