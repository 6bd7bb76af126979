# MuJoCo Warp, for a GPU. It also runs on a CPU, slowly.
kind: mujoco_warp
