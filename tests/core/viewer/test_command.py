"""`realward view`: where it listens, whom it answers, what it refuses, and how it ends."""

import http.client
import re
import socket

import pytest
import viser
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from helpers import realward
from realward.viewer import app, server


@pytest.fixture(scope="module")
def page():
    with server.serving("127.0.0.1", 0) as serving:
        yield serving


def get(port, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", "/", headers=headers)
    response = connection.getresponse()
    return response.status, response.headers, response.read()


def test_it_serves_on_loopback_until_ctrl_c_and_then_frees_its_port(capsys, monkeypatch):
    found = {}

    def interrupted(viewer):
        url = re.search(r"Open (http://\S+) in a browser", capsys.readouterr().out)[1]
        found.update(url=url, port=viewer.server.get_port(), page=get(viewer.server.get_port()))
        raise KeyboardInterrupt

    monkeypatch.setattr(app.Viewer, "serve", interrupted)
    assert realward("view", "policy=crazyflie", "port=0") == 0
    assert found["url"] == f"http://127.0.0.1:{found['port']}" and b"<html" in found["page"][2]
    assert capsys.readouterr() == ("", "")
    with server.serving("127.0.0.1", found["port"]) as again:
        assert again.get_port() == found["port"]


def test_a_port_in_use_is_refused(page, refused):
    assert "is in use" in refused("view", "policy=crazyflie", f"port={page.get_port()}")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("policy=crazyflie port=70000", "port=70000"),
        ("policy=crazyflie ros=true", "ros"),
        ("port=0", "policy= is needed"),
        ("log=none.mcap", "no recording at"),
    ],
)
def test_bad_keys_are_refused(words, complaint, refused):
    assert complaint in refused("view", *words.split())


def test_the_page_may_load_nothing_from_elsewhere_and_be_framed_by_no_one(page):
    status, headers, _ = get(page.get_port())
    policy = headers["Content-Security-Policy"]
    assert status == 200 and "default-src 'self'" in policy and "frame-ancestors 'none'" in policy


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("[::1]:9000", 200), ("rebound.example", 403), ("a b", 403)],
)
def test_a_name_that_another_site_could_point_here_is_refused(page, host, status):
    assert get(page.get_port(), Host=host)[0] == status


def test_only_its_own_page_may_open_the_websocket(page):
    port = page.get_port()

    def opened(origin):
        link, protocols = (
            socket.create_connection(("127.0.0.1", port)),
            [f"viser-v{viser.__version__}"],
        )
        return connect(
            f"ws://127.0.0.1:{port}",
            sock=link,
            origin=origin,
            subprotocols=protocols,
            max_size=None,
        )

    with opened(f"http://127.0.0.1:{port}") as own:
        assert own.recv(timeout=60)
    for other in ("https://other.example", f"http://127.0.0.1:{port + 1}", "null"):
        with pytest.raises(InvalidStatus, match="403"), opened(other):
            pass


def test_a_request_to_share_the_page_opens_no_tunnel(page, monkeypatch):
    monkeypatch.setattr("viser._viser.ViserTunnel", lambda *_: pytest.fail("it opened a tunnel"))
    assert page.request_share_url() is None
