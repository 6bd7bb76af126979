"""Rotations. Quaternions are w, x, y, z, of either sign, and turn body into world coordinates."""

import math

import numpy as np

from realward_hardware.channels import Array


def rotation_matrix(quaternion: Array) -> Array:
    """The (3, 3) matrix of a unit quaternion, from body to world coordinates."""
    w, x, y, z = np.asarray(quaternion, dtype=float).tolist()  # plain floats are faster
    return np.array(
        [
            [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
        ]
    )


def tilt(quaternion: Array) -> float:
    """The angle in radians between the body's z axis and the world's."""
    w, x, y, z = map(float, quaternion)
    return 2 * math.atan2(math.hypot(x, y), math.hypot(w, z))


def rotated(quaternions: Array, vectors: Array) -> Array:
    """Rotate vectors from the body frame into the world frame. Leading axes broadcast."""
    unit = quaternions / np.linalg.norm(quaternions, axis=-1, keepdims=True)
    twice = 2 * np.cross(unit[..., 1:], vectors)
    return np.asarray(vectors + unit[..., :1] * twice + np.cross(unit[..., 1:], twice))
