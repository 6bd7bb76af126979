"""Single simulated robots that stand in for real ones, on other physics than training."""
