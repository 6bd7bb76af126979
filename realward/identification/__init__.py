"""Fits the training simulator to a robot's log."""
