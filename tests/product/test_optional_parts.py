"""What is said when an optional part is absent, and the means by which CI takes them away."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import optional_parts
from realward.experiment.keys import Keys
from realward.workflows import doctor
from realward_hardware.errors import missing_extra

NO_LIBRARY = "{}: cannot open shared object file: No such file or directory"


@pytest.mark.parametrize(
    ("library", "advice"),
    [("libEGL.so.1", "apt install libegl1"), ("libodd++.so.3", "apt-file search libodd++.so.3")],
)
def test_a_missing_system_library_is_not_called_a_missing_extra(library, advice):
    wrapped = ImportError("The module did not load.")
    wrapped.__cause__ = OSError(NO_LIBRARY.format(library))
    for error in (ImportError(NO_LIBRARY.format(library)), wrapped):
        message = str(missing_extra("A scan", "scan", error))
        assert f"system library {library}" in message and advice in message
        assert "extra" not in message and "pip" not in message
    assert "[scan]" in str(missing_extra("A scan", "scan", ModuleNotFoundError("No module")))


def test_doctor_tells_a_missing_library_from_a_missing_extra(tmp_path, monkeypatch, capsys):
    Path("open3d.py").write_text(f"raise ImportError({NO_LIBRARY.format('libGL.so.1')!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    checks = doctor.parse(Keys())
    doctor.run({name: checks[name] for name in ("Terrain scans", "Arm")})
    scans, arm = capsys.readouterr().out.splitlines()[1:3]
    assert "apt install libgl1" in scans and "pip install '.[arm]'" in arm


def test_hidden_parts_are_gone_from_subprocesses_too(tmp_path, monkeypatch):
    for folder in ("installed", "hiding"):
        Path(folder).mkdir()
    Path("installed/open3d.py").touch()
    for program in ("qemu-system-arm", "gcc"):
        Path("installed", program).touch(0o755)
    for variable in ("PATH", "PYTHONPATH"):
        monkeypatch.setenv(variable, str(tmp_path / "installed"))
    importing = [sys.executable, "-c", "import open3d"]
    subprocess.run(importing, check=True)
    optional_parts.hide(tmp_path / "hiding", monkeypatch)
    assert b"ModuleNotFoundError" in subprocess.run(importing, capture_output=True).stderr
    assert shutil.which("gcc") and not shutil.which("qemu-system-arm")


@pytest.mark.parametrize(("options", "status"), [([], 5), (["--only-skipped=none"], 0)])
def test_a_second_pass_may_find_that_nothing_was_skipped(options, status):
    config = SimpleNamespace(getoption=lambda name: options)
    session = SimpleNamespace(config=config, exitstatus=pytest.ExitCode.NO_TESTS_COLLECTED)
    optional_parts.pytest_sessionfinish(session, session.exitstatus)
    assert session.exitstatus == status
