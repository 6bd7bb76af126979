"""Checks that a TorchScript file only computes, before any of it runs.

Loading runs `__setstate__` and evaluates default arguments, so the archive is read first. Torch
then loads a copy of the parts that were read, and the graph that it compiled is checked in turn.
"""

import ast
import io
import pickletools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from realward_hardware.errors import InputError

_ARITHMETIC = """
    abs add addmm amax amin atan2 baddbmm bmm ceil clamp clamp_max clamp_min clip cos div einsum
    erf exp floor floor_divide floordiv fmod frobenius_norm linalg_norm linalg_vector_norm log
    matmul max maximum mean min minimum mm mul nan_to_num neg norm pow reciprocal remainder round
    rsqrt rsub sign sin sqrt square std sub sum var where argmax
"""
_LAYERS = """
    _convolution batch_norm celu conv1d dropout elu gelu gru gru_cell hardtanh layer_norm
    leaky_relu linear log_softmax lstm lstm_cell mish prelu relu relu6 rnn_relu rnn_tanh selu
    sigmoid silu softmax softplus tanh
"""
_SHAPES = """
    alias arange cat chunk clone concat concatenate contiguous copy cpu detach expand expand_as
    fill flatten flip full full_like gather hstack index index_put index_select masked_fill narrow
    new_zeros ones ones_like permute repeat reshape roll select slice split split_with_sizes squeeze
    stack t tensor tile to transpose type_as unbind unflatten unsqueeze view view_as zero zeros
    zeros_like
"""
_LOGIC = """
    Bool Float Int IntImplicit ScalarImplicit __and__ __contains__ __derive_index __getitem__ __is__
    __isnot__ __not__ __or__ __range_length _set_item all any append device dim eq extend format ge
    gt is_floating_point le len list lt ne numel size str warn
"""
_STRUCTURE = """
    Constant ConstantChunk DictConstruct GetAttr If ListConstruct ListUnpack Loop NumToTensor
    Print RaiseException SetAttr TupleConstruct TupleIndex TupleSlice TupleUnpack Uninitialized data
    device dtype is_cuda is_nested isinstance layout max min unchecked_cast
"""
_OPERATORS = {
    *(
        f"aten::{name}{in_place}"
        for name in (_ARITHMETIC + _LAYERS + _SHAPES + _LOGIC).split()
        for in_place in ("", "_")
    ),
    *(f"prim::{name}" for name in _STRUCTURE.split()),
}
_RUN_UNASKED = ("__setstate__", "__forward_hooks__", "__forward_pre_hooks__")
_DATA = ("data", "constants", ".data", "version", "byteorder")  # parts of an archive
_PICKLED = {
    "collections OrderedDict",
    "torch device",
    "torch._utils _rebuild_tensor_v2",
    *(f"torch {kind}Storage" for kind in ("Bool", "Double", "Float", "Half", "Int", "Long")),
    *(f"torch.jit._pickle build_{kind}list" for kind in ("bool", "double", "int", "tensor")),
    "torch.jit._pickle restore_type_tag",
}


def checked_archive(path: Path) -> io.BytesIO:
    """Returns a copy of a TorchScript archive, or refuses one that would run code on loading."""
    copy = io.BytesIO()
    try:
        with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy, "w") as kept:
            for name in dict.fromkeys(archive.namelist()):
                part, content = PurePosixPath(name.lower()).parts[1:], archive.read(name)
                if name.endswith((".debug_pkl", "/")):
                    continue
                if part[:1] == ("code",):
                    _check_source(content.decode())
                elif part in (("data.pkl",), ("constants.pkl",)):
                    _check_pickle(content)
                elif not part or part[0] not in _DATA:
                    continue
                kept.writestr(name, content)
    except InputError as error:
        raise _refusal(path, str(error)) from None
    except (zipfile.BadZipFile, zlib.error, SyntaxError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be loaded, and may be damaged: {error}.") from None
    copy.seek(0)
    return copy


def check_graphs(path: Path, script: Any) -> None:
    """Refuses a loaded script that has any operator besides plain arithmetic.

    It checks `forward`, and the methods such as `__len__` that Python may call by itself.
    """
    graphs = [script.forward.inlined_graph]
    for module in script.modules():
        special = [name for name in module._c._method_names() if name.endswith("__")]
        graphs += [module._c._get_method(name).inlined_graph for name in special]
    if others := {node.kind() for graph in graphs for node in nodes(graph)} - _OPERATORS:
        raise _refusal(path, f"the operators {', '.join(sorted(others))}")


def nodes(block: Any) -> Iterator[Any]:
    """Yields every node of a TorchScript graph or block, also those inside loops and branches."""
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from nodes(inner)


def _refusal(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} was not run. It has {what}, and only a network's plain, repeatable arithmetic is "
        "imported from TorchScript. Export the actor's mean alone, or as ONNX."
    )


def _check_source(source: str) -> None:
    if found := [name for name in _RUN_UNASKED if name in source]:
        raise InputError(f"a {found[0]}")
    for call in _calls_outside_functions(ast.parse(source)):
        if ast.unparse(call.func) not in ("torch.device", "annotate"):
            raise InputError(f"a call of {ast.unparse(call.func)[:60]} that loading would make")


def _calls_outside_functions(node: ast.AST) -> Iterator[ast.Call]:
    if isinstance(node, ast.Call):
        yield node
    body = node.body if isinstance(node, ast.FunctionDef) else []
    for child in ast.iter_child_nodes(node):
        if child not in body:
            yield from _calls_outside_functions(child)


def _check_pickle(content: bytes) -> None:
    for code, name, _ in pickletools.genops(content):
        is_own = str(name).startswith("__torch__") and "torch.classes" not in str(name)
        if code.name in ("GLOBAL", "STACK_GLOBAL", "INST") and not (is_own or name in _PICKLED):
            raise InputError(f"a pickled {str(name)[:60]}")
