"""The far end of the stand-in: it hears of every call, and decides which ones go wrong.

Run as a script with CARLA's options, it takes the place of CarlaUE4.sh.
"""

import collections
import contextlib
import json
import os
import socket
import sys
import threading
from pathlib import Path


class StandInServer:
    """`faults` maps (call, its count) to an action that the client carries out, or to "die"."""

    def __init__(self, port=0, faults=(), **world):
        self.faults = dict(faults)
        self.world = {"version": "0.9.16", "towns": {}, "lights": [], "signs": []} | world
        self.counts, self.log = collections.Counter(), []
        self.is_up = True  # while it is not, it hangs up on everyone
        self._listener = socket.create_server(("127.0.0.1", port))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.thread = threading.Thread(target=self._accept, daemon=True)
        self.thread.start()

    def told(self, call):
        return [details for name, details in self.log if name == call]

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def died(self):
        self.is_up = False

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                link, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[link], daemon=True).start()

    def _serve(self, link):
        with link, link.makefile("rb") as lines, contextlib.suppress(OSError):
            for line in lines:
                if not self.is_up:
                    return
                name, details = json.loads(line)
                self.counts[name] += 1
                self.log.append((name, details))
                action = self.faults.get((name, self.counts[name]), self.faults.get((name, "all")))
                if action == "die":
                    return self.died()
                link.sendall(json.dumps(self.world if name == "hello" else action).encode() + b"\n")


if __name__ == "__main__":
    starts = Path(os.environ["CARLA_ROOT"], "starts")
    options = dict(word.partition("=")[::2] for word in sys.argv[1:])
    port = options["-carla-rpc-port"]
    is_first = not starts.exists() or f'"{port}"' not in starts.read_text()
    with starts.open("a") as file:
        file.write(json.dumps(options | {"pid": os.getpid()}) + "\n")
    StandInServer.died = lambda self: os._exit(1)
    is_doomed = is_first and os.environ.get("DOOMED_PORT") == port
    StandInServer(int(port), {("tick", 40): "die"} if is_doomed else {}).thread.join()
