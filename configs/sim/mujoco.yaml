# MuJoCo on all the cores of a CPU.
kind: mujoco
