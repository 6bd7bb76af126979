"""The renderer against hand-worked projections, and the videos of reports and of video=true."""

import base64
import functools
import io
import logging
import math
import re
from pathlib import Path

import av
import numpy as np
import pytest
import trimesh

from helpers import realward, result_of
from realward.artifacts import results
from realward.artifacts.video import film, raster
from realward.artifacts.video.canvas import SKY
from realward.artifacts.video.renderer import Renderer
from realward.artifacts.video.viewpoint import Viewpoint, following
from realward_sim.interfaces import Clip, Evaluation, Floor, Frame, Marker, Scene, Shape, View
from realward_sim.quadrotor import env as quadrotor_env

RED, GREEN, BLUE, UPRIGHT = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 0, 0)
SIZE, FOCAL = (160, 120), 60 / math.tan(math.radians(19))  # 174.25 pixels
LEVEL = Viewpoint(np.zeros(3), 4.0, azimuth=0, elevation=0)  # at x = -4; y is left and z is up


def drawn(shapes, place=(0, 0, 0), turn=UPRIGHT, viewpoint=LEVEL, floor=None, **more):
    scene = Scene(["body"], shapes, None, View(4.0, azimuth=0), floor)
    return np.asarray(Renderer(scene, SIZE).draw(Frame(place, turn, **more), viewpoint)).astype(int)


def showing(image, colour):
    """Where a primary colour fills about half of a pixel or more."""
    own = colour.index(1)
    return image[..., own] - np.delete(image, own, axis=2).max(axis=2) > 50


def bounds(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), columns.max() + 1, rows.min(), rows.max() + 1]


def test_a_box_is_where_a_pinhole_camera_sees_it():
    # Its near face is 3.5 m away, from 0.1 m right to 0.9 m left, and 0.2 m down to 0.4 m up.
    image = drawn([Shape("body", "box", (0.5, 0.5, 0.3), colour=RED)], (0, 0.4, 0.1))
    expected = np.array([80, 80, 60, 60]) + FOCAL / 3.5 * np.array([-0.9, 0.1, -0.4, 0.2])
    assert bounds(showing(image, RED)) == pytest.approx(expected, abs=0.8)
    assert image[0, 0] == pytest.approx(SKY, abs=1)


def test_a_body_turns_and_scales_its_shapes():
    quarter = (math.sqrt(0.5), math.sqrt(0.5), 0, 0)  # about x, so its y points up
    ball = Shape("body", "sphere", (0.1,), (0, 0.3, 0), colour=RED)
    image = drawn([ball], turn=quarter, scales=np.array([[1, 2, 1.0]]))
    expected = np.array([80, 80, 60, 60]) + FOCAL / 4 * np.array([-0.1, 0.1, -0.8, -0.4])
    assert bounds(showing(image, RED)) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("order", [1, -1])
def test_plates_that_pass_through_each_other_hide_each_other_from_where_they_meet(order):
    def plate(angle, colour):
        turn = (math.cos(angle / 2), 0, 0, math.sin(angle / 2))
        return Shape("body", "box", (1e-4, 1.5, 0.5), (0, 0.5, 0), turn, colour)

    image = drawn([plate(0.5, RED), plate(-0.5, GREEN)][::order])
    meeting = 80 - FOCAL * 0.5 / 4  # 58.2; the red one's left end comes towards the camera
    assert showing(image, RED)[60, 20 : int(meeting)].all()
    assert showing(image, GREEN)[60, int(meeting) + 1 : 100].all()


def test_the_floor_hides_what_is_below_it_and_an_absent_body_is_not_drawn():
    box = [Shape("body", "box", (0.5, 0.5, 1), colour=RED)]
    image = drawn(box, floor=Floor(-0.5))
    assert bounds(showing(image, RED))[3] == pytest.approx(60 + FOCAL * 0.5 / 3.5, abs=0.8)
    assert (drawn(box, (np.nan,) * 3) == drawn([])).all()


def test_ground_that_passes_behind_the_camera_is_cut_and_not_lost():
    slab = Shape("world", "box", (6, 50, 0.1), (-5, 0, -1.1), colour=GREEN)  # it ends 5 m ahead
    assert bounds(showing(drawn([slab]), GREEN)) == pytest.approx(
        [0, 160, 60 + FOCAL / 5, 120], abs=0.8
    )


def test_triangles_that_share_edges_cover_each_pixel_once():
    angles = np.sort(np.random.default_rng(0).uniform(0, 2 * np.pi, 40))
    rim = 100 * np.exp(-1j * angles)
    corners = np.stack([0 * rim, rim, np.roll(rim, -1)]) + (13.3 + 9.5j)
    assert len(raster.covering(corners.real, corners.imag, (20, 30))) > 30
    assert not len(raster.covering(corners.real[::-1], corners.imag[::-1], (20, 30)))
    covered = np.zeros((20, 30), int)
    for _, row, first, count in zip(
        *raster.spans(corners.real, corners.imag, (20, 30)), strict=True
    ):
        covered[row, first : first + count] += 1
    assert (covered == 1).all()


@pytest.mark.parametrize("ground", [[], [Shape("world", "box", (9, 9, 0.5), (0, 0, -0.5))]])
def test_a_shadow_falls_along_the_suns_rays(ground):
    above = Viewpoint(np.zeros(3), 6.0, azimuth=0, elevation=90)  # x is up in the image
    shapes = [Shape("body", "sphere", (0.2,), colour=RED), *ground]
    floor = Floor(-1.0 if ground else 0.0, tile=0)
    lit, bare = (drawn(shapes, (0, 0, z), viewpoint=above, floor=floor) for z in (1.5, np.nan))
    rows, columns = np.nonzero((lit < 0.8 * bare).all(axis=2) & (np.ptp(lit, axis=2) < 30))
    reach = 1.5 / math.tan(math.radians(58)) * FOCAL / 6  # away from a sun at 235 degrees
    away = math.radians(235 - 180)
    expected = 80 - reach * math.sin(away), 60 - reach * math.cos(away)
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(expected, abs=1)


def test_a_large_mesh_keeps_its_outline():
    ball = trimesh.creation.icosphere(6)
    assert len(ball.faces) > 80_000
    mask = showing(
        drawn([Shape("body", "mesh", colour=BLUE, vertices=ball.vertices, faces=ball.faces)]), BLUE
    )
    assert mask.sum() == pytest.approx(math.pi * FOCAL**2 / (4**2 - 1), rel=0.02)


@pytest.mark.parametrize("kind", ["balls", "line", "segments", "arrows"])
def test_a_marker_reaches_its_points(kind):
    markers = [
        Marker("", kind, [(0, 1, 0), (0, -0.5, 0)], BLUE, 0.05),
        Marker("", kind, [], RED, 1),
    ]
    beyond = 0.05 * (kind == "balls")
    expected = 80 + FOCAL / 4 * np.array([-1 - beyond, 0.5 + beyond])
    assert bounds(showing(drawn([], markers=markers), BLUE))[:2] == pytest.approx(expected, abs=1.6)


def sliding(places, rate_hz, caption=""):
    def pose(values):
        return Frame(values["place"], UPRIGHT, caption=caption)

    scene = Scene(
        ["body"], [Shape("body", "sphere", (0.3,), colour=RED)], pose, View(follow="body")
    )
    return Clip(scene, {"place": np.outer(places, [1, 0, 0])}, rate_hz, caption)


def test_slow_logs_are_interpolated_but_not_across_a_jump_and_long_ones_show_their_end():
    times, frames = film.frames_of(sliding([9, 0, 0.4, 50], 2), rate=8, seconds=1)
    assert times == pytest.approx(0.5 + np.arange(9) / 8)
    places = [frame.positions[0, 0] for frame in frames]
    assert places == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.4, 50, 50, 50])


def test_the_camera_keeps_up_with_a_body_and_ignores_its_jitter_and_its_nan():
    steady = 0.1 * np.arange(50)
    clip = sliding(steady + 0.02 * (-1) ** np.arange(50), 25)
    frames = [clip.frame(row) for row in range(50)]
    targets = [viewpoint.target[0] for viewpoint in following(clip.scene, frames, 25)]
    assert targets[15:35] == pytest.approx(steady[15:35], abs=0.002)
    frames[-1].positions[:] = np.nan
    assert np.isfinite([each.target for each in following(clip.scene, frames, 25)]).all()


def decoded(content):
    with av.open(io.BytesIO(content)) as file:
        codec = file.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode(video=0)]


def embedded(folder):
    page = Path(folder, "report.html").read_text("utf-8")
    return [decoded(base64.b64decode(x)) for x in re.findall(r'data:video/mp4;base64,(.*?)"', page)]


@pytest.mark.usefixtures("whole_pictures")
def test_a_report_embeds_each_clip_and_the_video_joins_them_whatever_their_text():
    text = '"><script>\n${x} {0} %s \udcff 機 ' + "long " * 99
    clips = [sliding([0, 0.1], 5, text), sliding([0], 5)]
    results.finish(Path(), "eval", "", Evaluation({}, clips=clips), {}, video=True)
    assert "<script" not in Path("report.html").read_text("utf-8")
    assert [len(frames) for frames in embedded(".")] == [3, 1]
    frames = decoded(Path("video.mp4").read_bytes())
    assert len(frames) == 6 + 1
    assert frames[0].shape == (480, 854, 3)
    assert all(showing(frame, RED)[240, 427] for frame in frames)


def test_a_video_changes_no_score(capsys, monkeypatch):
    words = ["policy=crazyflie", "episodes=3", "task.episode_seconds=0.1", "robot.delay=[0.9,0.9]"]
    monkeypatch.setattr(film, "Format", functools.partial(film.Format, (96, 54)))
    for folder, video in (("plain", "false"), ("filmed", "true")):
        assert realward("eval", *words, f"video={video}", f"out={folder}") == 0
    assert result_of("plain")["metrics"] == result_of("filmed")["metrics"]
    assert not Path("plain/video.mp4").exists()
    assert "Video: " in capsys.readouterr().out
    assert len(decoded(Path("filmed/video.mp4").read_bytes())) > 10
    assert len(embedded("plain")) == 2


@pytest.mark.parametrize("part", ["scene", "pose"])
def test_a_scene_that_fails_costs_neither_the_scores_nor_the_report(part, caplog, monkeypatch):
    def fail(*_):
        raise KeyError("goal")

    scene = fail if part == "scene" else lambda *_: Scene(["body"], [], fail)
    monkeypatch.setattr(quadrotor_env.QuadrotorEnv, "scene", scene)
    monkeypatch.setattr(logging.getLogger("realward_sim.interfaces.clips"), "filters", [])
    words = ["episodes=1", "task.episode_seconds=0.1", "task.figure_eight_period=1", "out=out"]
    assert realward("eval", "policy=crazyflie", *words) == 0
    assert "cannot be drawn, so it has no video. KeyError: 'goal'" in caplog.text
    assert result_of("out")["metrics"]["episodes"] == 1
    assert not embedded("out")


def test_with_nothing_to_draw_it_says_so(capsys, refused):
    results.finish(Path(), "eval", "", Evaluation({}), {}, video=True)
    assert "No video was written" in capsys.readouterr().out
    assert not Path("video.mp4").exists()
    assert "video" in refused("rehearse", "policy=crazyflie", "log=flight.mcap", "video=true")
