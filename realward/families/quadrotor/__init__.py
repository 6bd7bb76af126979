"""Quadrotors."""
