"""What `doctor` tries for a car."""

from realward.installation import UnavailableError, library
from realward_hardware.errors import InputError
from realward_sim.driving.carla.launcher import ROOT, installed_script


def carla() -> str:
    """Whether CARLA's client and server are installed. It contacts no server, and starts none."""
    client = library("carla", "carla")()
    try:
        script = installed_script()
    except InputError as error:
        raise UnavailableError(f"{client} can attach to a server, but {error}") from None
    return f"{client}; " + (f"starts {script}" if script else f"set {ROOT}, or give sim.servers")
