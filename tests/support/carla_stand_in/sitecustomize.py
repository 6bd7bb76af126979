"""With this folder on PYTHONPATH, a worker gets the stand-in where it asks for carla.Client."""

import sys

if "realward_sim.driving.carla.worker" in sys.orig_argv:
    import carla

    from carla_stand_in.client import Client

    carla.Client = Client
