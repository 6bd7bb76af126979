"""The seconds that a 20 s video takes to pose, draw and encode, for each family.

Takes the names of some cases, and otherwise runs them all. A shorter episode is played again.
"""

import dataclasses
import sys
import time

import numpy as np
import trimesh

from realward.artifacts.video.film import Format, video_of
from realward.experiment.keys import Keys
from realward.workflows import evaluate
from realward_sim.interfaces import Clip, Shape

SECONDS = 20
CASES = {
    "quadrotor": "crazyflie",
    "legged": "go2",
    "meshes": "go2",  # with 100,000 more triangles
    "terrain": "go2_rough",
    "car": "carl",
    "arm": "so101",
}


def with_meshes(clip: Clip) -> Clip:
    ball = trimesh.creation.icosphere(4, radius=0.05)
    solid = {"vertices": ball.vertices, "faces": ball.faces}
    bodies = np.resize(clip.scene.bodies, 20).tolist()
    shapes = [*clip.scene.shapes, *(Shape(body, "mesh", **solid) for body in bodies)]
    return dataclasses.replace(clip, scene=dataclasses.replace(clip.scene, shapes=shapes))


def main() -> None:
    for name in sys.argv[1:] or CASES:
        job = evaluate.parse(Keys.parse([f"policy={CASES[name]}", "episodes=1"]))
        clip = evaluate.score(job).clips[0]
        rows = np.arange(round(SECONDS * clip.rate_hz) + 1) % len(clip)
        clip = dataclasses.replace(clip, log={key: log[rows] for key, log in clip.log.items()})
        clip = with_meshes(clip) if name == "meshes" else clip
        began, worked = time.perf_counter(), time.process_time()
        size = len(video_of([clip], Format()))
        took, worked = time.perf_counter() - began, time.process_time() - worked
        triangles = sum(len(mesh.corners) for mesh in clip.scene.meshes.values())
        print(
            f"{name:<10} {took:5.1f} s ({worked:4.1f} s of CPU), {took / SECONDS:.2f} times its "
            f"length; {triangles:,} triangles, {size / 1e6:.1f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
