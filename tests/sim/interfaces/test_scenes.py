"""The Scene seam: solids against their volumes, and the episodes that are kept to be shown."""

import math

import mujoco
import numpy as np
import pytest
import torch
from scipy.interpolate import RegularGridInterpolator

from helpers import Counter
from realward_hardware.errors import InputError
from realward_sim.interfaces import (
    Frame,
    Scene,
    SceneLog,
    Shape,
    clips,
    mujoco_scene,
    scene_of,
    typical_and_worst,
)
from realward_sim.interfaces.shapes import heightfield, mesh_of
from realward_sim.returns import IdleController, first_episodes

BALL = 4 / 3 * math.pi
VOLUMES = {"box": 48, "sphere": BALL, "ellipsoid": 6 * BALL, "cylinder": 4 * math.pi}


@pytest.mark.parametrize(("kind", "volume"), [*VOLUMES.items(), ("capsule", BALL + 4 * math.pi)])
def test_a_solid_is_closed_faces_outwards_and_has_its_volume(kind, volume):
    mesh = mesh_of([Shape("world", kind, (1, 2, 3), (5, 6, 7), (1, 2, 3, 4))])
    assert 0.93 * volume < np.linalg.det(mesh.corners.astype(float)).sum() / 6 < 1.0001 * volume
    assert ((mesh.corners - (5, 6, 7)) * mesh.normals).sum(axis=2).min() > 0.9


def test_a_mirrored_mesh_still_faces_outwards():
    corners = mesh_of([Shape("world", "box")]).corners.reshape(-1, 3)
    solid = {"vertices": corners, "faces": np.arange(len(corners)).reshape(-1, 3)}
    mesh = mesh_of([Shape("world", "mesh", (1, -2, 1), **solid)])
    assert np.linalg.det(mesh.corners).sum() / 6 == pytest.approx(16)


def test_a_heightfield_covers_its_grid_at_its_heights_with_few_triangles():
    x, y = np.mgrid[:70, :50]
    heights = 0.1 * (np.maximum(abs(x - 35), abs(y - 25)) // 6) + 0.02 * np.minimum(y, 10)
    heights[60:63, 40:43] = np.random.default_rng(0).random((3, 3))
    corners = mesh_of([heightfield(heights, 0.5, (1, 2, 0), (1, 1, 1))]).corners.astype(float)
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 2] / 2
    assert areas.min() > 0 and areas.sum() == pytest.approx(69 * 49 * 0.25)
    assert len(corners) < 0.25 * 2 * 69 * 49
    ground = RegularGridInterpolator((1 + 0.5 * x[:, 0], 2 + 0.5 * y[0]), heights)
    for points in (corners, corners[areas > 0.2].mean(axis=1)):
        assert points[..., 2] == pytest.approx(ground(points[..., :2]), abs=1e-5)


def test_a_mujoco_model_is_drawn_where_mujoco_has_its_geoms():
    model = mujoco.MjModel.from_xml_string("""<mujoco>
      <asset><material name="red" rgba="1 0 0 1"/>
        <mesh name="corner" vertex="0 0 0 1 0 0 0 2 0 0 0 3"/></asset>
      <worldbody><geom type="plane" size="1 1 1" pos="0 0 -2"/>
        <body pos="1 0 0"><joint axis="0 0 1"/><geom size="9" group="3"/>
          <geom type="mesh" mesh="corner" pos="0 0 1" material="red"/></body>
      </worldbody></mujoco>""")
    scene = mujoco_scene(model, lambda values: values["angle"])
    (name,), frame = scene.bodies, scene.pose({"angle": np.array([math.pi / 2])})
    assert frame.positions[0] == pytest.approx([1, 0, 0])
    assert frame.orientations[0] == pytest.approx([0.5**0.5, 0, 0, 0.5**0.5])
    points = np.unique(scene.meshes[name].corners.reshape(-1, 3).round(4), axis=0)
    assert points.tolist() == [[0, 0, 1], [0, 0, 4], [0, 2, 1], [1, 0, 1]]
    assert (scene.meshes[name].colours == (255, 0, 0)).all()
    assert scene.floor.height == -2


def test_mistakes_are_named():
    with pytest.raises(InputError, match="Did you mean 'beam'"):
        Scene(["beam"], [Shape("baem", "box")], None)
    with pytest.raises(InputError, match="one of box"):
        Shape("world", "cone")
    with pytest.raises(InputError, match="2 sizes"):
        Shape("world", "cylinder", 0.1)
    with pytest.raises(InputError, match="Counter has no scene"):
        scene_of(Counter(1, 1, "truncated"))


class Drawn(Counter):
    def scene(self, world=0):
        return Scene(["body"], [], lambda v: Frame([v["count"][0], v["world"], 0], [1, 0, 0, 0]))

    def snapshot(self):
        return {"count": self.count, "world": torch.arange(self.num_envs)}


def played(kind, lengths):
    env = kind(len(lengths), torch.tensor(lengths), "terminated")
    log = SceneLog(env)
    return log.clips(first_episodes(env, IdleController(env), log)[0])


def test_the_median_and_the_worst_first_episodes_are_kept_up_to_their_ends():
    typical, worst = played(Drawn, [400, 3, 350, 9, 500])
    assert (typical.title, worst.title) == (
        "A typical episode (no. 3)",
        "The worst episode of 5 (no. 2)",
    )
    assert [worst.frame(row).positions[0, :2].tolist() for row in range(len(worst))] == [
        [step, 1] for step in range(3)
    ]
    assert typical.log["count"][:, 0].tolist() == list(range(50, 350))  # 30 s at 10 Hz
    assert typical.start == 5
    assert played(Counter, [2, 3]) == []


def test_memory_is_bounded_and_the_title_says_among_how_many(monkeypatch):
    monkeypatch.setattr(clips, "MAX_BYTES", 2 * 300 * 12)
    assert played(Drawn, [5, 4, 1])[1].title == "The worst episode of 2 (no. 2)"


def test_nan_is_the_worst_and_one_episode_is_shown_once():
    (clip,) = played(Drawn, [2])
    assert "(no. 2)" in typical_and_worst([-5, math.nan, 1], lambda _: clip)[1].title
    assert typical_and_worst([], lambda _: clip) == []
