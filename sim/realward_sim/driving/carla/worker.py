"""The process that holds one server's client, which can block in C++ or abort at any call."""

import contextlib
import signal
import socket
import sys

from realward_hardware.errors import InputError
from realward_sim.driving.carla.messages import encoded, receive
from realward_sim.driving.carla.session import WorldSession

_GRACE = 2.0  # s past a call's deadline


def serve(link: socket.socket, release_seconds: float) -> None:
    """Answer calls until the socket closes, and then release the server.

    An alarm's default action ends a stuck worker, even if Realward itself has been killed.
    """
    session = WorldSession()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            name, seconds, arguments = receive(link)
            signal.setitimer(signal.ITIMER_REAL, seconds + _GRACE)
            try:
                session.set_timeout(seconds)
                reply = encoded({"result": getattr(session, name)(**arguments)})
            except InputError as error:
                reply = encoded({"refused": str(error)})
            except Exception as error:  # the client turns C++ exceptions into several types
                reply = encoded({"failed": f"{type(error).__name__}: {error}"})
            signal.setitimer(signal.ITIMER_REAL, 0)
            link.sendall(reply)
    signal.setitimer(signal.ITIMER_REAL, release_seconds)
    session.release()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), float(sys.argv[2]))
