"""Runs a bundle against a twin, in lockstep or through ROS 2, with or without faults."""
