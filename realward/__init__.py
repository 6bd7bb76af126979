"""The `realward` command: one module per workflow, run folders and reports."""

__version__ = "0.1.0"
