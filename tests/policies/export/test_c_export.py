import re
import subprocess

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import pretrained
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Channel
from realward_hardware.manifest import Manifest
from realward_hardware.runtime import Network
from realward_policies.export import c_compiler
from realward_policies.export.c_runner import CRunner
from realward_policies.export.c_source import to_c
from realward_sim.interfaces.c_builder import find_compiler

pytestmark = pytest.mark.skipif(find_compiler() is None, reason="needs a C compiler")
MANIFEST = Manifest(
    None, None, 10.0, (Channel("x", (2, 3)),), (Channel("y", (2, 3)),), state_size=6
)
BINARY = {"Add", "Div", "Max", "Min", "Mul", "Pow", "Sub"}
TEMPLATE = """
<ir_version: 10, opset_import: ["": 18]>
g (float[N, 2, 3] x, float[N, 6] state) => (float[N, 2, 3] y, float[N, 6] next_state)
<float[3] row = {{0.5, 2.0, 1.5}}, float low = {{0.7}}, float high = {{1.4}},
 float[3, 3] w = {{1, -2, 3, 0.5, 0, 1, -1, 2, 0.25}}, int64[2] flat = {{-1, 6}},
 int64[3] square = {{-1, 2, 3}}, int64[6] order = {{{order}}}> {{
    {body}
    moved = Reshape(y, flat)
    next_state = {next_state}
}}
"""


def agree(body, order=range(6), next_state="Add(state, moved)"):
    """C against ONNX Runtime, each carrying its own state."""
    text = TEMPLATE.format(body=body, order=", ".join(map(str, order)), next_state=next_state)
    graph = onnx.parser.parse_model(text).SerializeToString()
    runner, network = (
        CRunner(to_c(graph, MANIFEST), MANIFEST, find_compiler()),
        Network(graph, MANIFEST),
    )
    state = np.zeros((1, 6), np.float32)
    low = 0.1 if re.search("Sqrt|Pow", body) else -2
    for x in np.random.default_rng(0).uniform(low, 2, (4, 2, 3)).astype(np.float32):
        expected, got = network({"x": x[None], "state": state}), runner.step({"x": x})
        state = expected["next_state"]
        for name, value in expected.items():
            np.testing.assert_allclose(got[name], value[0], rtol=1e-5, atol=1e-5)
    assert np.isnan(runner.step({"x": np.full((2, 3), np.nan, np.float32)})["y"]).any()


@pytest.mark.parametrize("operator", c_compiler.ELEMENTWISE)
def test_each_arithmetic_operator(operator):
    agree(f"y = {operator}(x{', row' * (operator in BINARY)})")


@pytest.mark.parametrize(
    "body",
    [
        "y = Clip(x, low, high)",
        "y = Max(row, x)",
        "y = MatMul(x, w)",
        "t = Transpose <perm = [0, 2, 1]> (x) r = Reshape(t, square) y = MatMul(r, w)",
        "a, b = Split <axis = 2, num_outputs = 2> (x) y = Concat <axis = 2> (b, a)",
    ],
)
def test_other_operators(body):
    agree(body)


@settings(max_examples=12)
@given(order=st.lists(st.integers(0, 11), min_size=6, max_size=6))
def test_state_that_is_only_moved_is_not_overwritten_while_it_is_read(order):
    body = "y = Identity(x) f = Reshape(x, flat) pool = Concat <axis = 1> (state, f)"
    agree(body, order, next_state="Gather <axis = 1> (pool, order)")


def test_an_unknown_operator_is_refused_by_name():
    with pytest.raises(c_compiler.UnsupportedGraphError, match="Erf"):
        agree("y = Erf(x)")


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_constants_survive_as_text(value):
    assert np.float32(c_compiler.literal(value)[:-1]) == np.float32(value)


def test_a_label_cannot_inject_code():
    channel = Channel("x", (2, 3), labels=("a */ int evil; /*", "b\n#error", "??/"))
    manifest = Manifest(None, None, 10.0, (channel,), MANIFEST.outputs, state_size=6)
    text = TEMPLATE.format(body="y = Abs(x)", order="0,1,2,3,4,5", next_state="Identity(moved)")
    files = to_c(onnx.parser.parse_model(text).SerializeToString(), manifest)
    assert CRunner(files, manifest, find_compiler()).step({"x": -np.ones((2, 3))})["y"].min() == 1
    assert b"*/ int evil" not in files["c/realward_policy.h"]


def test_a_policys_c_is_strict_c99_that_needs_only_libm(tmp_path):
    bundle, folder = Bundle.load(pretrained("crazyflie")), tmp_path / "c"
    folder.mkdir()
    for name, content in to_c(bundle.files["policy.onnx"], bundle.manifest).items():
        (tmp_path / name).write_bytes(content)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror", "-O0"]
    source = folder / "realward_policy.c"
    subprocess.run(
        [*find_compiler(), *flags, "-fno-stack-protector", "-c", source, "-o", "p.o"], check=True
    )
    symbols = [
        line.split()[-2:] for line in subprocess.check_output(["nm", "p.o"], text=True).splitlines()
    ]
    assert {name.lstrip("_") for kind, name in symbols if kind == "U"} <= {"expf", "tanhf"}
    assert not [name for kind, name in symbols if kind in "bBdDC"]  # no writable globals
