"""The Go2's odometry beside its twin's truth: from torques, and in a recording, which has none."""

from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from frames import FEET, described, numbers, place, posed
from helpers import pretrained
from realward.experiment.keys import Keys
from realward.workflows.twin import parse
from realward_hardware.bundle import Bundle
from realward_hardware.descriptions.follower import Follower
from realward_hardware.recording import open_recorder
from realward_hardware.recording.poses import base_poses
from realward_hardware.recording.reader import Recording
from realward_hardware.robots.go2 import JOINT_TORQUE, JOINTS
from realward_hardware.runtime import PolicyRunner

WALKS = {  # the policy, and the velocity that it is given for each 2.5 s
    "flat": ("go2", [(0.8, 0, 0), (0.5, 0, 0.5), (0.3, 0.3, 0), (1, 0, -0.3), (0, 0, 0)]),
    "steps": ("go2_rough", [(0.6, 0, 0)] * 5),
}


def walk(course, seed=0):
    """Rows of the time, the readings, the policy's outputs and the truth."""
    pytest.importorskip("cyclonedds")
    policy, velocities = WALKS[course]
    wiring = parse(Keys.of({"robot": "go2", "twin.course": course})).wiring
    twin, runner = (
        wiring.twin.build(wiring.robot, seed),
        PolicyRunner(Bundle.load(pretrained(policy))),
    )
    target, velocity, rows = runner.manifest.outputs[0], np.zeros(3), []
    gains = {
        "joint_stiffness": np.array(target.stiffness),
        "joint_damping": np.array(target.damping),
    }
    for wanted in np.repeat(velocities, 125, axis=0):
        velocity = velocity + np.clip(wanted - velocity, -0.03, 0.03)
        seen = twin.sense() | {"velocity_command": velocity, "joint_torque": twin.applied_torque}
        outputs = runner.step({c.name: seen[c.name] for c in runner.manifest.inputs})
        rows.append((twin.time, seen, outputs, twin.truth()))
        twin.advance(outputs | gains, 0.02)
    return runner.manifest, rows


def from_torques(manifest, rows):
    """The truth at each snapshot, and its values."""
    torque = JOINT_TORQUE.from_json(JOINT_TORQUE.to_json() | {"labels": manifest.outputs[0].labels})
    follower = Follower(described("go2"), (*manifest.inputs, torque))
    found = [(row[3], follower.update(row[0], row[1])) for row in rows]
    return [(truth, snapshot.values) for truth, snapshot in found if snapshot]


def record(manifest, rows, **options):
    channels = (*manifest.inputs, *manifest.outputs)
    recorder = open_recorder("run.mcap", manifest, channels, "policy", **options)
    for time, seen, outputs, _ in rows:
        recorder.write_step(time, seen, np.zeros(0), outputs, {})
    recorder.close()
    assert not recorder.problem
    return Recording.read(Path("run.mcap"))


def distance_of(rows):
    places = np.array([row[3]["base_position"] for row in rows[::25]])
    return np.linalg.norm(np.diff(places[:, :2], axis=0), axis=1).sum()


@pytest.fixture(scope="module", params=WALKS)
def walked(request):
    return walk(request.param)


def test_it_drifts_little_and_its_covariances_cover_its_errors_without_hiding_them(walked):
    found, distance = from_torques(*walked), distance_of(walked[1])
    errors = np.array([values["position"] - truth["base_position"] for truth, values in found])
    assert distance > 5
    assert abs(errors[-1]).max() < 0.02 * distance
    sigmas = np.sqrt([values["pose_variance"][:3] for _, values in found])
    assert 0.2 < abs(errors / sigmas).max() < 2

    def speed_errors(truth, values):
        to_world = Rotation.from_quat(np.roll(truth["orientation"], -1))
        error = values["linear_velocity"] - to_world.apply(truth["base_velocity"])
        return error / np.sqrt(values["twist_variance"][:3])

    assert 0.3 < np.sqrt(np.mean(np.square([speed_errors(*pair) for pair in found]))) < 1.2


def test_another_reader_finds_the_feet_and_the_path_in_a_recording(walked):
    manifest, rows = walked
    recording = record(manifest, rows)
    assert {*recording.tracks} == {c.name for c in (*manifest.inputs, *manifest.outputs)}
    poses = base_poses(recording)
    _, seen, _, truth = rows[round(poses.time[-1] * 50)]
    assert len(poses.time) == pytest.approx(len(rows) / 2, abs=2)
    assert abs(poses.position[-1] - truth["base_position"]).max() < 0.02 * distance_of(rows)

    with AnyReader([Path("run.mcap")]) as bag:
        newest = {c.topic: (raw, c.msgtype) for c, _, raw in bag.messages()}
        last = {topic: bag.deserialize(*message) for topic, message in newest.items()}
        latched = {
            c.topic
            for c in bag.connections
            for p in c.ext.offered_qos_profiles
            if p.durability.value == 1
        }
    assert latched == {"/robot_description", "/tf_static"}
    assert last["/robot_description"].data == described("go2").urdf
    assert numbers(last["/odom"].pose.pose.position) == pytest.approx(poses.position[-1])
    assert last["/odom"].pose.covariance[0] > 0
    angles = dict(zip(manifest.outputs[0].labels, seen["joint_position"], strict=True))
    assert last["/joint_states"].position == pytest.approx([angles[name] for name in JOINTS])
    transforms = [*last["/tf"].transforms, *last["/tf_static"].transforms]
    data, to_world = posed("go2", angles)[1], Rotation.from_quat(np.roll(seen["orientation"], -1))
    for foot in FEET:
        expected = poses.position[-1] + to_world.apply(data.geom(foot).xpos)
        assert place(foot, transforms, "odom") == pytest.approx(expected, abs=1e-5)


def test_a_nan_is_skipped_and_a_bad_urdf_costs_a_recording_only_its_transforms(walked, caplog):
    manifest, rows = walked[0], [[*row] for row in walked[1][:50]]
    rows[10][1] = rows[10][1] | {"angular_velocity": np.full(3, np.nan)}
    assert np.isfinite(base_poses(record(manifest, rows)).position).all()
    Path("run.mcap").unlink()
    recording = record(manifest, rows, urdf="absent.urdf")
    assert (base_poses(recording), len(recording.tracks["orientation"].time)) == (None, 50)
    assert "without the robot's transforms: Cannot read the URDF" in caplog.text
