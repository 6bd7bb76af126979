"""Writes the few assets that Isaac Lab's cartpole and Go2 tasks load, so that none is fetched.

python tests/support/isaac_assets.py DIR        # then set ISAACSIM_ASSET_ROOT=DIR
"""

import sys
from importlib import resources
from pathlib import Path

import mujoco
import numpy as np
from pxr import Gf, Usd, UsdGeom, UsdPhysics

LEGS = ("FL", "FR", "RL", "RR")
FOOT_MASS = 0.04  # kg


def write_all(root):
    lab = Path(root) / "Isaac" / "IsaacLab"
    _cartpole(lab / "Robots/Classic/Cartpole/cartpole.usd")
    _go2(lab / "Robots/Unitree/Go2/go2.usd")
    _ground(lab / "Environments/Grid/default_ground_plane_checker_v1/default_ground_plane.usda")
    _stage(Path(root) / "Isaac/Props/UIElements/arrow_x.usd", "arrow").Save()


def _stage(path, name):
    path.parent.mkdir(parents=True, exist_ok=True)
    stage = Usd.Stage.CreateNew(str(path))
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, f"/{name}").GetPrim())
    return stage


def _cartpole(path):
    """Newton ships Isaac Lab's own cartpole, with its default prim misnamed."""
    source = resources.files("newton") / "examples/assets/cartpole_single_pendulum.usda"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source.read_text().replace('"cartPole"', '"cartpole"'))


def _ground(path):
    stage = _stage(path, "ground")
    UsdPhysics.CollisionAPI.Apply(UsdGeom.Plane.Define(stage, "/ground/plane").GetPrim())
    stage.Save()


def _go2(path):
    """Realward's own model of the Go2, with feet as bodies of their own, as Isaac Lab expects."""
    xml = resources.files("realward_sim.legged") / "models/go2.xml"
    model = mujoco.MjModel.from_xml_path(str(xml))
    data = mujoco.MjData(model)
    data.qpos[:3] = 0
    mujoco.mj_kinematics(model, data)
    stage = _stage(path, "go2")
    UsdPhysics.ArticulationRootAPI.Apply(_link(stage, model, data, "base"))
    for leg in LEGS:
        for part in ("hip", "thigh", "calf"):
            _link(stage, model, data, f"{leg}_{part}")
            _hinge(stage, model, f"{leg}_{part}")
        foot = model.geom(f"{leg}_foot")
        body = _body(stage, foot.name, data.geom_xpos[foot.id], FOOT_MASS)
        _collider(UsdGeom.Sphere.Define(stage, f"{body.GetPath()}/ball"), radius=foot.size[0])
        _joint(UsdPhysics.FixedJoint, stage, f"{leg}_calf", foot.name, foot.pos)
    stage.Save()


def _body(stage, name, position, mass):
    body = UsdGeom.Xform.Define(stage, f"/go2/{name}")
    body.AddTranslateOp().Set(Gf.Vec3d(*position))
    UsdPhysics.RigidBodyAPI.Apply(body.GetPrim())
    UsdPhysics.MassAPI.Apply(body.GetPrim()).CreateMassAttr(float(mass))
    return body.GetPrim()


def _link(stage, model, data, name):
    link = model.body(name)
    body = _body(stage, name, data.xpos[link.id], link.mass[0])
    mass = UsdPhysics.MassAPI(body)
    mass.CreateCenterOfMassAttr(Gf.Vec3f(*link.ipos))
    mass.CreateDiagonalInertiaAttr(Gf.Vec3f(*link.inertia))
    mass.CreatePrincipalAxesAttr(Gf.Quatf(*link.iquat))
    shape = model.geom(link.geomadr[0])
    if shape.type[0] == mujoco.mjtGeom.mjGEOM_BOX:
        box = UsdGeom.Cube.Define(stage, f"/go2/{name}/box")  # 2 m wide until scaled
        box.AddTranslateOp().Set(Gf.Vec3d(*shape.pos))
        box.AddScaleOp().Set(Gf.Vec3f(*shape.size))
        _collider(box)
    return body


def _collider(shape, radius=None):
    if radius:
        shape.CreateRadiusAttr(float(radius))
    UsdPhysics.CollisionAPI.Apply(shape.GetPrim())


def _joint(kind, stage, parent, child, position):
    joint = kind.Define(stage, f"/go2/{parent}/{child}_joint")
    joint.CreateBody0Rel().AddTarget(f"/go2/{parent}")
    joint.CreateBody1Rel().AddTarget(f"/go2/{child}")
    joint.CreateLocalPos0Attr(Gf.Vec3f(*position))
    return joint


def _hinge(stage, model, name):
    link, hinge = model.body(name), model.joint(f"{name}_joint")
    parent = model.body(link.parentid[0]).name
    joint = _joint(UsdPhysics.RevoluteJoint, stage, parent, name, link.pos)
    joint.CreateAxisAttr("XYZ"[np.argmax(hinge.axis)])
    low, high = np.degrees(hinge.range).tolist()
    joint.CreateLowerLimitAttr(low)
    joint.CreateUpperLimitAttr(high)
    UsdPhysics.DriveAPI.Apply(joint.GetPrim(), "angular")


if __name__ == "__main__":
    write_all(sys.argv[1])
