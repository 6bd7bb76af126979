"""A road's reference line, and the piecewise functions of the distance s along it."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.attributes import keyword, number, unusable

MAX_ROAD_LENGTH = 100e3  # m
MAX_COORDINATE = 1e8  # m; UTM northings reach 1e7
_MAX_CURVATURE = 1e6  # 1/m; exporters round corners with arcs of next to no radius
_SHAPES = ("line", "arc", "spiral", "poly3", "paramPoly3")


def active_record(starts: Array, s: Array) -> Array:
    """The index of the record that applies at each s. The first also applies before its start."""
    return starts[1:].searchsorted(s, side="right")


def steps(records: Sequence[tuple[float, Any]], s: Array, before: Any) -> Array:
    """The value at each s of (start, value) records, and `before` where none has begun."""
    ordered = sorted(records, key=lambda record: record[0])
    values = np.array([before, *(value for _, value in ordered)])
    return values[np.array([start for start, _ in ordered]).searchsorted(s + 1e-6)]


def cubics(records: Sequence[Element], start: str, s: Array) -> Array:
    """The (2, len(s)) value and slope of records of a + b ds + c ds² + d ds³. Zero without any."""
    rows = sorted(
        (
            (number(each, start), number(each, "a"), *(number(each, key, 0.0) for key in "bcd"))
            for each in records
        ),
        key=lambda row: row[0],
    )
    result = np.zeros((2, len(s)))
    if all(row[1:] == (rows[0][1], 0.0, 0.0, 0.0) for row in rows):  # by far the commonest
        result[0] = rows[0][1] if rows else 0.0
        return result
    table = np.array(rows)
    begins, a, b, c, d = table[active_record(table[:, 0], s)].T
    ds = np.maximum(s - begins, 0.0)
    result[0] = a + ds * (b + ds * (c + ds * d))
    result[1] = b + ds * (2 * c + ds * 3 * d)
    return result


class ReferenceLine:
    """The <planView> of a road."""

    def __init__(self, road: Element) -> None:
        records = sorted(
            (_record(each) for each in road.findall("planView/geometry")),
            key=lambda record: record[0][0],
        )
        if not records:
            raise InputError("has no <geometry> in its <planView>.")
        records = [record for record in records if record[0][4] > 1e-9] or records
        self._table = np.array([row for row, _ in records])
        self._curves = {
            index: shape
            for index, (_, shape) in enumerate(records)
            if shape.tag not in ("line", "arc")
        }
        self.starts = self._table[:, 0]

    def at(self, s: Array) -> tuple[Array, Array, Array]:
        """Position as x + iy, heading and curvature, for ascending s."""
        index = active_record(self.starts, s)
        start, x, y, heading, length, curvature = self._table[index].T
        ds = np.minimum(np.maximum(s - start, 0.0), length)
        turn = curvature * ds
        local = ds * np.sinc(turn / (2 * np.pi)) * np.exp(0.5j * turn)  # an arc's chord
        for which, shape in self._curves.items():
            part = slice(*index.searchsorted([which, which + 1]))
            if part.start < part.stop and (size := self._table[which, 4]) > 0:
                curve = _spiral if shape.tag == "spiral" else _polynomial
                local[part], turn[part], curvature[part] = curve(shape, size, ds[part])
        return x + 1j * y + local * np.exp(1j * heading), heading + turn, curvature


def _record(geometry: Element) -> tuple[tuple[float, ...], Element]:
    shape = next((child for child in geometry if child.tag in _SHAPES), None)
    start = number(geometry, "s", None, -1.0, MAX_ROAD_LENGTH)
    if shape is None:
        raise InputError(f'<geometry s="{start:g}"> needs one of {", ".join(_SHAPES)} inside it.')
    return (
        start,
        number(geometry, "x", None, -MAX_COORDINATE, MAX_COORDINATE),
        number(geometry, "y", None, -MAX_COORDINATE, MAX_COORDINATE),
        number(geometry, "hdg"),
        number(geometry, "length", None, 0.0, MAX_ROAD_LENGTH),
        _curvature(shape, "curvature") if shape.tag == "arc" else 0.0,
    ), shape


def _curvature(shape: Element, key: str) -> float:
    return number(shape, key, None, -_MAX_CURVATURE, _MAX_CURVATURE)


def _knots(length: float, end: float) -> Array:
    """Knots for integrating along a curve: 10 cm apart, or wider on one over 500 m long."""
    return np.linspace(0.0, end, int(min(max(length / 0.1, 16), 5000)) + 1)


def _spiral(shape: Element, length: float, ds: Array) -> tuple[Array, Array, Array]:
    first = _curvature(shape, "curvStart")
    rate = (_curvature(shape, "curvEnd") - first) / length
    knots = np.union1d(_knots(length, length), ds)
    gaps = np.diff(knots)
    middle = knots[:-1] + gaps / 2
    moves = gaps * np.exp(1j * middle * (first + rate * middle / 2))
    path = np.concatenate([[0.0], moves.cumsum()])
    return path[knots.searchsorted(ds)], ds * (first + rate * ds / 2), first + rate * ds


def _polynomial(shape: Element, length: float, ds: Array) -> tuple[Array, Array, Array]:
    """u(p) + i v(p). The parameter is not the distance, even with pRange="arcLength"."""
    if shape.tag == "poly3":
        a, b, c, d = (1j * number(shape, key) for key in "abcd")
        b, end = b + 1, length  # u = p, which ends at `length` or before
    else:
        a, b, c, d = (number(shape, f"{key}U") + 1j * number(shape, f"{key}V") for key in "abcd")
        span = keyword(shape, "pRange", "normalized")
        if span not in ("arclength", "normalized"):
            raise unusable(shape, "pRange", '"arcLength" or "normalized"')
        end = length if span == "arclength" else 1.0
    knots = _knots(length, end)
    chords = np.abs(np.diff(knots * (b + knots * (c + knots * d))))
    distance = np.concatenate([[0.0], chords.cumsum()])
    if shape.tag == "paramPoly3" and abs(distance[-1] - length) < 0.05 * length:
        ds = ds * distance[-1] / length  # the stated length is an estimate: the ends must meet
    p = np.interp(ds, distance, knots)
    inner = np.clip(p, 1e-6 * end, (1 - 1e-6) * end)  # some curves have no speed at their ends
    velocity, acceleration = b + inner * (2 * c + inner * 3 * d), 2 * c + 6 * d * inner
    curvature = (velocity.conj() * acceleration).imag / np.maximum(np.abs(velocity) ** 3, 1e-9)
    return a + p * (b + p * (c + p * d)), np.angle(velocity), curvature
