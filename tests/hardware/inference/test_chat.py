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
from realward_hardware.inference import endpoint
from realward_hardware.inference.chat import ChatClient, CutOff, EndpointError
from realward_hardware.vlm import remote
from realward_hardware.vlm.question import straight_road

pytestmark = pytest.mark.alone
KEY = "made-up-key-0123456789"
FINE = 200, {}, json.dumps({"choices": [{"message": {"content": "-1.5 +4"}}]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((self.path, self.headers["Authorization"], body))
        script = self.server.script
        if (step := script(body) if callable(script) else script.pop(0)) == "hang up":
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
        clock = types.SimpleNamespace(
            monotonic=lambda: time.monotonic() + sum(running.pauses), sleep=running.pauses.append
        )
        monkeypatch.setattr(endpoint, "time", clock)
        threading.Thread(target=running.serve_forever, args=[0.005]).start()
        yield running
        running.shutdown()


@pytest.mark.parametrize(("image_format", "tolerance"), [("jpeg", 3), ("png", 0)])
def test_a_request_carries_the_key_and_a_compressed_image(server, image_format, tolerance):
    server.script = [FINE]
    image = np.full((48, 64, 3), (200, 90, 10), np.uint8)
    client = ChatClient(f"{server.url}/", "tiny", image_format=image_format)
    assert client.ask("Go?", [image], system="Drive.") == "-1.5 +4"
    ((path, authorization, body),) = server.heard
    assert (path, authorization, body["model"]) == ("/v1/chat/completions", f"Bearer {KEY}", "tiny")
    system, (part, text) = (message["content"] for message in body["messages"])
    kind, data = part["image_url"]["url"].split(",")
    assert (system, text["text"], kind) == ("Drive.", "Go?", f"data:image/{image_format};base64")
    sent = np.asarray(Image.open(io.BytesIO(base64.b64decode(data))), int)
    assert np.abs(sent - image).max() <= tolerance
    assert len(data) < image.size / 5
    assert KEY not in repr(vars(client))


def test_passing_failures_are_tried_again_with_back_off(server):
    server.script = ["hang up", (503, {}, ""), (429, {"Retry-After": "7"}, ""), "trickle", FINE]
    assert ChatClient(server.url, "tiny", timeout=0.3, attempts=5).ask("Go?") == "-1.5 +4"
    assert server.pauses == pytest.approx([0.5, 1, 7, 4], abs=0.3)


@pytest.mark.parametrize(
    ("step", "reason", "attempts"),
    [
        ((401, {}, f"Wrong key {KEY[:12]}..."), r"refused the key in \$REALWARD_API_KEY", 1),
        ((404, {}, f"No model tiny for {KEY}"), "No model tiny", 1),
        ((500, {}, "x" * 190 + KEY), "status 500", 2),
        ((307, {"Location": "/elsewhere"}, ""), "redirects", 1),
        ((200, {}, f"<html>{KEY}"), "no chat completion", 1),
        ((200, {}, '{"choices": [{"message": {"content": null}}]}'), "an empty reply", 1),
        ((429, {}, '{"error": {"code": "insufficient_quota"}}'), "insufficient_quota", 1),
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
        ("http://192.168.1.20:8000/v1", "unencrypted"),
        ("http://[fd00::1]/v1", "unencrypted"),
        ("http://localhost.invalid/v1", "unencrypted"),
    ],
)
def test_a_bad_address_is_refused_before_anything_is_sent(url, reason, monkeypatch):
    monkeypatch.setenv("REALWARD_API_KEY", KEY)
    with pytest.raises(InputError, match=reason) as caught:
        ChatClient(url, "tiny")
    assert KEY not in str(caught.value)


def test_the_user_may_allow_one_host_to_see_the_key_in_the_clear(monkeypatch):
    """Making a client sends nothing."""
    monkeypatch.setenv("REALWARD_API_KEY", KEY)
    monkeypatch.setenv("REALWARD_PLAIN_HTTP_HOST", "Model.invalid")
    ChatClient("http://model.invalid:8000/v1", "tiny")
    with pytest.raises(InputError, match=r"REALWARD_PLAIN_HTTP_HOST=other\.invalid"):
        ChatClient("http://other.invalid/v1", "tiny")


def test_no_proxy_sees_the_key(server, monkeypatch):
    """The server plays the proxy too. A request to a proxy has the whole address as its path."""
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, server.url.removesuffix("/v1"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server.script = [FINE]
    ChatClient(server.url, "tiny").ask("Go?")
    assert server.heard[0][0] == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"retry-after-ms": "6500", "Retry-After": "7"}, 6.5),
        ({"Retry-After": "6.5"}, 6.5),
        ({"Retry-After": "90"}, 90),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0.5),
        ({"Retry-After": "nan", "retry-after-ms": "soon"}, 0.5),
    ],
)
def test_a_rate_limit_is_waited_out(server, headers, pause):
    server.script = [(429, headers, ""), FINE]
    assert ChatClient(server.url, "tiny").ask("Go?") == "-1.5 +4"
    assert server.pauses == pytest.approx([pause], abs=0.3)


def test_a_pause_holds_for_other_requests_and_a_long_one_fails_them_unsent(server):
    server.script = [(429, {"Retry-After": "9"}, ""), (429, {"Retry-After": "3600"}, "")]
    client = ChatClient(server.url, "tiny", attempts=1)
    for reason in ("status 429", "status 429", r"asks to wait 3\d\d\d s"):
        with pytest.raises(EndpointError, match=reason):
            client.ask("Go?")
    assert (len(server.heard), server.pauses) == (2, pytest.approx([9], abs=0.3))


def completion(ending, **message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": ending}
    return 200, {}, json.dumps({"choices": [choice]})


def refusal(message, parameter=None):
    error = {"message": message, "type": "invalid_request_error", "param": parameter}
    return 400, {}, json.dumps({"error": error})


THOUGHT, TOKENS = "The road is clear.", 300


def openai(request):
    if "max_tokens" in request:
        advice = "Use 'max_completion_tokens' instead."
        return refusal(f"Unsupported parameter: 'max_tokens'. {advice}", "max_tokens")
    if request.get("temperature", 1) != 1:
        return refusal("Unsupported value: 'temperature' does not support 0.", "temperature")
    if request["max_completion_tokens"] < 32:
        return refusal("Could not finish: max_tokens or model output limit was reached.")
    if request["max_completion_tokens"] < TOKENS:
        return completion("length", content="", refusal=None)
    return completion("stop", content="-1.5 +4", refusal=None)


def vllm(request):
    if request["max_tokens"] < TOKENS:
        return completion("length", content=None, reasoning=THOUGHT[:9])
    return completion("stop", content="\n\n-1.5 +4", reasoning=THOUGHT)


def vllm_without_a_parser(request):
    if request["max_tokens"] < TOKENS:
        return completion("length", content=THOUGHT[:9])  # the chat template holds <think>
    return completion("stop", content=f"{THOUGHT}\n</think>\n\n-1.5 +4")


def ollama(request):
    if request.get("reasoning_effort") == "none":
        return completion("stop", content="-1.5 +4")
    if request["max_tokens"] < TOKENS:
        return completion("length", content="", reasoning=THOUGHT[:9])
    return completion("stop", content="-1.5 +4", reasoning=THOUGHT)


@pytest.mark.parametrize("kind", [openai, vllm, vllm_without_a_parser, ollama])
def test_a_reasoning_model_drives_and_its_needs_are_found_out_once(server, kind):
    server.script = kind
    model = remote.load(32, url=server.url, model="tiny")
    server.heard.clear()
    for reply in model([straight_road(3), straight_road(9)]):
        assert reply["action"] == pytest.approx([-1.5, np.radians(4)])
    assert len(server.heard) == 2
    with pytest.raises(InputError, match="cut off after 64 tokens"):
        remote.load(32, max_tokens=64, url=server.url, model="tiny")


def test_further_fields_can_turn_the_reasoning_off(server):
    server.script = ollama
    remote.load(32, url=server.url, model="tiny", request={"reasoning_effort": "none"})
    assert [body["max_tokens"] for *_, body in server.heard] == [16]
    with pytest.raises(InputError, match="stream"):
        ChatClient(server.url, "tiny", request={"stream": True})


def test_the_start_of_an_answer_is_not_an_answer(server):
    server.script = [completion("length", content="-1.5 +1")]
    with pytest.raises(CutOff, match=r"at '-1\.5 \+1'"):
        ChatClient(server.url, "tiny").ask("Go?")


def test_a_model_that_only_chats_is_refused_at_the_start(server):
    server.script = lambda _: completion("stop", content="I would slow down.")
    with pytest.raises(InputError, match=r"no usable answer.*I would slow down"):
        remote.load(32, url=server.url, model="tiny")
