"""MuJoCo's step of a legged robot on flat ground, in C with a world in each vector lane."""
