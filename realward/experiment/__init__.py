"""Composes a command's config, and gives it types."""
