"""An SO-101 follows a leader arm, and what it does is recorded as a LeRobot dataset."""
