"""Policies, the algorithms that train them, and their exporters."""
