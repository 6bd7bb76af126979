"""Offers the folder of `--config-dir` to Hydra, however an editor saved its files."""

import atexit
import re
import shutil
import tempfile
from pathlib import Path

from realward_hardware.errors import InputError
from realward_hardware.user_files import BYTE_ORDER_MARKS, decode, user_path

_COPY = "realward-configs-"
_PACKAGE = re.compile(rb"(?m)^(?:--- +)?(?P<line>#[ \t]*@package[ \t]+\S+)[ \t]*\r?$")


def for_hydra(config_dir: str) -> Path:
    """The folder itself, or a clean copy if Hydra would miss a file's `# @package` line.

    It looks for that only in the first 512 characters, and not behind `---` or a byte-order mark.
    """
    folder = user_path(config_dir).resolve()
    if not folder.is_dir():
        raise InputError(f"--config-dir {config_dir}: there is no such folder.")
    files = {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*.yaml") if p.is_file()}
    cleaned = {name: _cleaned(name, content) for name, content in files.items()}
    if cleaned == files:
        return folder
    copy = Path(tempfile.mkdtemp(prefix=_COPY))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for name, content in cleaned.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(content)
    return copy


def without_copy(message: str) -> str:
    """Names a file by its place in the user's folder, rather than in the copy."""
    return re.sub(rf'[^"\s]*{_COPY}\w+[/\\]', "", message)


def _cleaned(name: Path, content: bytes) -> bytes:
    if content.startswith(BYTE_ORDER_MARKS):
        content = decode(content).encode()
    package = _PACKAGE.search(content)
    if package and package.start("line"):
        return package["line"] + b"\n" + content
    if not package and name.parts[0] == "experiment":  # an experiment can mean nothing else
        return b"# @package _global_\n" + content
    return content
