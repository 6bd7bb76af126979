"""The chat client, against a server on loopback that fails in each way that real ones do."""

import base64
import contextlib
import io
import json
import threading
import time
import traceback
import types
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from realward_hardware.errors import InputError
from realward_hardware.inference import chat
from realward_hardware.inference.chat import ChatClient, EndpointError

pytestmark = pytest.mark.alone
KEY = "made-up-key-0123456789"
FINE = 200, {}, json.dumps({"choices": [{"message": {"content": "-1.5 +4"}}]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((self.path, self.headers["Authorization"], body))
        if (step := self.server.script.pop(0)) == "hang up":
            return
        status, headers, text = (200, {}, None) if step == "trickle" else step
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            while text is None:
                self.wfile.write(b" ")
                time.sleep(0.02)
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("REALWARD_API_KEY", f"{KEY}\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.heard, running.script, running.pauses = [], [], []
        running.url = f"http://127.0.0.1:{running.server_port}/v1"
        clock = types.SimpleNamespace(monotonic=time.monotonic, sleep=running.pauses.append)
        monkeypatch.setattr(chat, "time", clock)
        threading.Thread(target=running.serve_forever, args=[0.005]).start()
        yield running
        running.shutdown()


@pytest.mark.parametrize(("image_format", "tolerance"), [("jpeg", 3), ("png", 0)])
def test_a_request_carries_the_key_and_a_compressed_picture(server, image_format, tolerance):
    server.script = [FINE]
    picture = np.full((48, 64, 3), (200, 90, 10), np.uint8)
    client = ChatClient(f"{server.url}/", "tiny", image_format=image_format)
    assert client.ask("Go?", [picture], system="Drive.") == "-1.5 +4"
    ((path, authorization, body),) = server.heard
    assert (path, authorization, body["model"]) == ("/v1/chat/completions", f"Bearer {KEY}", "tiny")
    system, (image, text) = (message["content"] for message in body["messages"])
    kind, data = image["image_url"]["url"].split(",")
    assert (system, text["text"], kind) == ("Drive.", "Go?", f"data:image/{image_format};base64")
    sent = np.asarray(Image.open(io.BytesIO(base64.b64decode(data))), int)
    assert np.abs(sent - picture).max() <= tolerance
    assert len(data) < picture.size / 5
    assert KEY not in repr(vars(client))


def test_passing_failures_are_tried_again_with_back_off(server):
    server.script = ["hang up", (503, {}, ""), (429, {"Retry-After": "7"}, ""), "trickle", FINE]
    assert ChatClient(server.url, "tiny", timeout=0.3, attempts=5).ask("Go?") == "-1.5 +4"
    assert server.pauses == [0.5, 1, 7, 4]


@pytest.mark.parametrize(
    ("step", "reason", "attempts"),
    [
        ((401, {}, f"Wrong key {KEY[:12]}..."), r"refused the key in \$REALWARD_API_KEY", 1),
        ((404, {}, f"No model tiny for {KEY}"), "No model tiny", 1),
        ((500, {}, "x" * 190 + KEY), "status 500", 2),
        ((307, {"Location": "/elsewhere"}, ""), "redirects", 1),
        ((200, {}, f"<html>{KEY}"), "no chat completion", 1),
        ((200, {}, '{"choices": [{"message": {"content": null}}]}'), "no chat completion", 1),
        ((200, {}, "[" * 100_000), "no chat completion", 1),
        ((200, {}, " " * 2**21), "more than 1 MiB", 1),
        ("trickle", "timed out", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failure_is_explained_without_the_key(server, step, reason, attempts):
    server.script = [step, step]
    timeout = 0.1 if step == "trickle" else 30
    with pytest.raises(EndpointError, match=reason) as caught:
        ChatClient(server.url, "tiny", timeout=timeout, attempts=2).ask("Go?")
    assert KEY[:10] not in "".join(traceback.format_exception(caught.value))
    assert len(server.heard) == attempts


def test_a_check_makes_bad_input_of_a_refusal(server, monkeypatch):
    monkeypatch.delenv("REALWARD_API_KEY")
    server.script = [(401, {}, "")]
    with pytest.raises(InputError, match="needs a key"):
        ChatClient(server.url, "tiny").check()
    assert server.heard[0][1] is None


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("", "in the form"),
        ("localhost:8000", "in the form"),
        ("http://127.0.0.1:port/v1", "in the form"),
        (f"http://me:{KEY}@127.0.0.1/v1", "no password"),
        (f"http://127.0.0.1/v1?key={KEY}", "no password"),
        ("http://model.invalid/v1", "unencrypted"),
    ],
)
def test_a_bad_address_is_refused_before_anything_is_sent(url, reason, monkeypatch):
    monkeypatch.setenv("REALWARD_API_KEY", KEY)
    with pytest.raises(InputError, match=reason) as caught:
        ChatClient(url, "tiny")
    assert KEY not in str(caught.value)
