import math
from pathlib import Path

import numpy as np
import pytest

from helpers import BRIEF, TINY_PPO, realward
from realward_hardware.errors import InputError

open3d = pytest.importorskip("open3d", exc_type=ImportError)
from realward_sim.legged.scan import scanned_terrain  # noqa: E402

SHAPE = (121, 81)  # 6 m by 4 m


def surface():
    """Rises 5 cm a metre along x, with a 10 cm kerb on the side of greater y."""
    x, y = np.indices(SHAPE) * 0.05
    return np.stack([x, y, 0.05 * x + 0.1 * (y > 2.99)], axis=-1).reshape(-1, 3)


def faces():
    corner = np.arange(math.prod(SHAPE)).reshape(SHAPE)[:-1, :-1].ravel()
    right = corner + SHAPE[1]
    return np.concatenate(
        [np.stack([corner, right, right + 1], 1), np.stack([corner, right + 1, corner + 1], 1)]
    )


def save(name, points, mesh=False, **options):
    vertices = open3d.utility.Vector3dVector(points)
    if mesh:
        shape = open3d.geometry.TriangleMesh(vertices, open3d.utility.Vector3iVector(faces()))
        assert open3d.io.write_triangle_mesh(name, shape, **options)
    else:
        assert open3d.io.write_point_cloud(name, open3d.geometry.PointCloud(vertices), **options)
    return Path(name)


def assert_is_the_surface(path, unit="auto", up="auto"):
    heights = scanned_terrain(path, unit, up).heights[40:-40, 40:-40]
    assert np.abs(np.subtract(heights.shape, SHAPE)).max() <= 2
    assert np.ptp(heights) < 0.41
    probes = heights[[10, 110, 10], [20, 20, 70]]
    np.testing.assert_allclose(probes - probes[0], [0, 0.25, 0.1], atol=0.01)


@pytest.mark.parametrize(
    ("name", "mesh", "text"),
    [
        ("a.ply", False, False),
        ("a.ply", True, True),
        ("a.pcd", False, True),
        ("a.pcd", False, False),
        ("a.obj", True, True),
    ],
)
def test_each_format_gives_the_surface(name, mesh, text):
    assert_is_the_surface(save(name, surface(), mesh, write_ascii=text))


def test_millimetres_and_y_up_are_detected_without_mirroring_the_ground():
    assert_is_the_surface(save("a.ply", 1000 * surface()[:, [1, 2, 0]]))


def test_an_unclear_unit_or_up_axis_is_asked_for():
    path = save("a.ply", 100 * surface())
    with pytest.raises(InputError, match="scan_unit"):
        scanned_terrain(path, "auto", "auto")
    assert_is_the_surface(path, unit="cm")
    with pytest.raises(InputError, match="scan_up"):
        scanned_terrain(
            save("b.ply", np.random.default_rng(0).uniform(0, 5, (999, 3))), "auto", "auto"
        )


def test_holes_strays_missing_points_a_ceiling_and_map_coordinates_do_no_harm():
    points = surface()
    points = points[np.linalg.norm(points[:, :2] - [3, 1.5], axis=1) > 0.3]
    noise = [[np.nan] * 3, [900, 2, 0], [1, 1, -40]]
    assert_is_the_surface(
        save("a.ply", np.vstack([points, surface() + [0, 0, 1.5], noise]) + [5e5, 4e6, 90])
    )


def quads(name, *rectangles):
    """Level rectangles (x0, x1, y0, y1, z); each faces up if its ranges run the same way."""
    lines = []
    for x0, x1, y0, y1, z in rectangles:
        lines += [f"v {x} {y} {z}" for x, y in ((x0, y0), (x1, y0), (x1, y1), (x0, y1))]
        lines.append("f -4 -3 -2 -1")
    Path(name).write_text("\n".join(lines))
    return scanned_terrain(Path(name), "m", "z").heights[42:-42, 42:-42]


@pytest.mark.parametrize("other", [2.4, -1.0], ids=["ceiling", "underside"])
def test_a_mesh_of_a_few_quads_gives_its_floor(other):
    heights = quads("a.obj", (0, 13, 0, 9, 0), (1, 2, 1, 2, 0.1), (13, 0, 0, 9, other))
    assert heights.shape == (257, 177)
    assert np.ptp(heights) == pytest.approx(0.1, abs=1e-4)


def test_a_cloud_of_four_corners_is_refused():
    path = save("a.ply", np.array([[0, 0, 0], [5, 0, 0], [0, 5, 0], [5, 5, 0.0]]))
    with pytest.raises(InputError, match="no level place"):
        scanned_terrain(path, "auto", "auto")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.obj"])
def test_text_files_as_editors_save_them(name, encoding):
    text = save(name, surface(), name == "a.obj", write_ascii=True).read_text()
    Path(f"é {name.upper()}").write_bytes(text.replace("\n", " \r\n").encode(encoding))
    assert_is_the_surface(Path(f"é {name.upper()}"))


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_a_cut_off_scan_is_refused(name, text):
    path = save(name, surface(), write_ascii=text)
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(InputError, match="cut off"):
        scanned_terrain(path, "auto", "auto")


@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.obj"])
@pytest.mark.parametrize(
    "content", ["", "hello", "ply\nformat ascii 1.0\nelement vertex 0\nend_header\n"]
)
def test_an_empty_scan_is_refused(name, content, refused):
    Path(name).write_text(content)
    assert f"{name} is empty" in refused(
        "train", "experiment=go2_rough", f"task.terrain.scan={name}"
    )


def test_training_walks_on_a_scan():
    scan = f"task.terrain.scan={save('my yard (1).ply', surface())}"
    assert (
        realward("train", "experiment=go2_rough", scan, *BRIEF, *TINY_PPO, "steps=1", "out=run")
        == 0
    )
    assert (
        realward(
            "eval", "policy=go2_rough", scan, "episodes=8", "task.episode_seconds=2", "out=scored"
        )
        == 0
    )
