"""Driving in towns: the simulator, its task, an expert and the CARLA leaderboard's scoring."""
