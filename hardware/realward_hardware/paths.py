"""Paths as users type them."""

import os
from pathlib import Path


def user_path(text: str) -> Path:
    """Expands ~, and unlike pathlib takes an unknown user's ~name for a plain name."""
    return Path(os.path.expanduser(text))  # noqa: PTH111
