"""The cameras' images, from MuJoCo Warp's ray caster, which needs no OpenGL."""

import contextlib
from collections.abc import Mapping

import mujoco
import mujoco_warp
import torch
import warp as wp
from torch import Tensor

from realward_hardware.robots.arm import IMAGE_PREFIX
from realward_sim.engines.warp_engine import warp_device

POSES = ("qpos", "mocap_pos", "mocap_quat")
LOOKS = (
    *("geom_rgba", "cam_pos", "cam_quat", "cam_fovy"),
    *("light_dir", "light_diffuse", "light_ambient"),
)
CPU_BATCH = 8  # small, since a batch costs the same however few of its worlds are wanted


class Cameras:
    """Renders any number of scenes, `batch` at a time. It holds no state of its own."""

    def __init__(self, model: mujoco.MjModel, batch: int, device: torch.device) -> None:
        self._batch = batch if device.type == "cuda" else min(batch, CPU_BATCH)
        self._device, self._warp_device = device, warp_device(device)
        self._names = [IMAGE_PREFIX + model.camera(index).name for index in range(model.ncam)]
        self._sides = model.cam_resolution[:, 0].tolist()
        with self._on_device():
            sizes = dict.fromkeys(LOOKS, self._batch)
            self._model = mujoco_warp.put_model(model, batch_sizes=sizes)
            self._data = mujoco_warp.make_data(model, self._batch, nconmax=1, njmax=1)
            self._context = mujoco_warp.create_render_context(
                model,
                self._batch,
                render_rgb=True,
                render_depth=False,
                use_textures=False,
                use_precomputed_rays=False,
                enable_specular=False,
                enable_emission=False,
            )
        self._fields = {name: wp.to_torch(getattr(self._data, name)) for name in POSES}
        self._fields |= {name: wp.to_torch(getattr(self._model, name)) for name in LOOKS}

    def render(self, scenes: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Render rows of POSES and LOOKS, and return the image channels."""
        parts = []
        for start in range(0, len(scenes["qpos"]), self._batch):
            count = self._place(scenes, start)
            with self._on_device():
                mujoco_warp.refit_bvh(self._model, self._data, self._context)
                mujoco_warp.render(self._model, self._data, self._context)
            packed = wp.to_torch(self._context.rgb_data).view(torch.uint8)[:count]
            parts.append(packed.reshape(count, -1, 4)[:, :, :3].flip(2))  # stored as B, G, R, A
        images = torch.cat(parts).split([side * side for side in self._sides], dim=1)
        return {
            name: image.reshape(-1, side, side, 3).contiguous()
            for name, side, image in zip(self._names, self._sides, images, strict=True)
        }

    def project(self, scenes: Mapping[str, Tensor], points: Tensor) -> Tensor:
        """Project (n, points, 3) world points to (n, cameras, points, 2).

        Those go right and down, from -1 to 1 across an image. A point behind a camera is far out.
        """
        parts = []
        for start in range(0, len(points), self._batch):
            count = self._place(scenes, start)
            at, axes = (wp.to_torch(a)[:count] for a in (self._data.cam_xpos, self._data.cam_xmat))
            local = (points[start : start + count, None] - at[:, :, None]) @ axes
            half = (self._fields["cam_fovy"][:count, :, None].deg2rad() / 2).tan()
            width = (-local[..., 2]).clamp(min=1e-6) * half
            parts.append(torch.stack([local[..., 0] / width, -local[..., 1] / width], dim=3))
        return torch.cat(parts)

    def _place(self, scenes: Mapping[str, Tensor], start: int) -> int:
        for name, field in self._fields.items():
            rows = scenes[name][start : start + self._batch]
            field[: len(rows)] = rows
        with self._on_device():
            mujoco_warp.kinematics(self._model, self._data)
            mujoco_warp.camlight(self._model, self._data)
        return len(rows)

    def _on_device(self) -> contextlib.AbstractContextManager[object]:
        if self._device.type == "cuda":
            return wp.ScopedStream(wp.stream_from_torch(self._device))
        return wp.ScopedDevice(self._warp_device)
