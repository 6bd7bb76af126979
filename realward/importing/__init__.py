"""Reads the networks and configs of other trainers."""
