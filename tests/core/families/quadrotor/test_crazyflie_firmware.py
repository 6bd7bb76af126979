"""The controller app from the command: export, the microcontroller proof, and rehearsal."""

import copy
import dataclasses
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from crazyflie_helpers import bundle, needs_compiler
from helpers import realward, result_of
from realward.families.quadrotor import firmware
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Channel
from realward_hardware.drivers.crazyflie.firmware import app, microcontroller
from realward_hardware.errors import InputError
from realward_hardware.runtime import checked_network

pytestmark = needs_compiler
needs_arm_tools = pytest.mark.skipif(
    bool(microcontroller.missing_tools()), reason="needs arm-none-eabi-gcc and qemu-system-arm"
)


def test_the_app_is_part_of_the_bundle_and_flies_the_rehearsal():
    words = ["propellers=thrust_upgrade", "mass=0.0331"]
    assert realward("export", "policy=crazyflie", *words, "out=bundle") == 0
    config = Path("bundle/firmware/app-config")
    lines = config.read_text().splitlines()
    assert {"CONFIG_CRAZYFLIE_THRUST_UPGRADE_KIT=y", "CONFIG_MODIFIED_CF_MASS=33100"} < set(lines)
    on_disk = {path for path in Path("bundle/firmware").rglob("*") if path.is_file()}
    listed = [name for name in Bundle.load("bundle").files if name.startswith("firmware/")]
    assert on_disk == {Path("bundle", name) for name in listed}

    config.write_bytes(config.read_bytes().replace(b"\n", b"\r\n"))  # as Git on Windows does
    words = ["mission.controller=firmware", "mission.laps=1", "twin.start_yaw=1"]
    assert realward("rehearse", "policy=bundle", *words, "out=flight") == 0
    assert result_of("flight")["metrics"]["tracking_error"] < 0.03
    assert not any("Export it again" in note for note in result_of("flight")["notes"])
    config.write_text("\n".join(lines[1:]))
    with pytest.raises(InputError, match="app-config is truncated or altered"):
        Bundle.load("bundle")


def test_the_apps_own_supervisor_fails_a_rehearsal(capsys):
    words = ["mission.controller=firmware", "mission.limits.fence_height=0.5"]
    assert realward("rehearse", "policy=crazyflie", *words, "out=flight") == 1
    assert "during take-off: on board, the target, the position or" in capsys.readouterr().err


def test_a_bundles_own_c_is_never_compiled():
    names = ("c/realward_policy.c", "firmware/src/realward_app.c")
    altered = dataclasses.replace(bundle(), files=bundle().files | dict.fromkeys(names, b"#error"))
    assert firmware.Sources.of(altered) == firmware.Sources.of(bundle())


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["propellers=legasy"], "Did you mean 'legacy'"),
        (["mass=31"], "kilograms"),
        (["mass=0.037"], "trained for 0.026 to 0.034 kg"),
        (["propellers=brushless"], "robot.mass"),
        (["mcu=true", "c=false"], "c=false"),
        (["policy=go2", "firmware=true"], "no firmware for the robot 'go2', only for: crazyflie"),
    ],
)
def test_a_vehicle_that_the_policy_cannot_fly_is_refused(words, text, refused):
    assert text in refused("export", "policy=crazyflie", *words)


def test_a_policy_that_does_not_fit_the_loop_gets_a_note_and_no_firmware():
    provenance = copy.deepcopy(bundle().manifest.provenance)
    provenance["config"]["task"]["rate_hz"] = 60
    slow = Path(shutil.copytree(bundle().folder, "slow"))
    dataclasses.replace(bundle().manifest, rate_hz=60, provenance=provenance).write(slow)
    assert realward("export", "policy=slow", "out=bundle") == 0
    assert "60 Hz does not divide" in result_of("bundle")["notes"][0]
    assert not Path("bundle/firmware").exists()
    chunk = Channel("rotor_thrust", (8, 4), "N")
    assert "action chunk" in app.unfit(dataclasses.replace(bundle().manifest, outputs=(chunk,)))


def test_the_proof_names_its_missing_tools(monkeypatch, refused):
    monkeypatch.setattr(microcontroller, "QEMU", "no-such-qemu")
    assert "no-such-qemu" in refused("export", "policy=crazyflie", "mcu=true")


@needs_arm_tools
def test_it_fits_the_microcontroller_and_a_budget_that_it_misses_fails(monkeypatch):
    monkeypatch.setitem(microcontroller.BUDGET, "mcu_ram_bytes", 1024)
    assert realward("export", "policy=crazyflie", "mcu=true", "out=bundle") == 1
    (failure,) = result_of("bundle")["failures"]
    assert failure.startswith("mcu_ram_bytes")
    assert not Path("bundle/manifest.json").exists()

    metrics = result_of("bundle")["metrics"]
    tables = onnx.load_from_string(bundle().files["policy.onnx"]).graph.initializer
    weights = sum(np.prod(table.dims) for table in tables if len(table.dims) == 2)
    assert 0 < metrics["mcu_error"] < 1e-4
    assert 4 * weights < metrics["mcu_flash_bytes"] < 128 * 1024
    assert 3 * weights < metrics["mcu_instructions"] < 100_000  # two loads and a product each
    assert 0 < metrics["mcu_stack_bytes"] < 900  # half of the stabiliser task's
    assert metrics["c_memory_bytes"] + metrics["mcu_stack_bytes"] < metrics["mcu_ram_bytes"] < 8192


@needs_arm_tools
def test_the_proof_sees_a_wrong_unit():
    sources, name = firmware.Sources.of(bundle()), "firmware/src/realward_app.c"
    wrong = sources.files | {name: sources.files[name].replace(b"0.0174532", b"0.0175532")}
    network, vectors = checked_network(bundle()), bundle().test_vectors()
    assert (
        microcontroller.prove(wrong, sources.build, bundle().manifest, network, vectors).error
        > 1e-3
    )
