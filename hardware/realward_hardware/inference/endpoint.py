"""Posts JSON to one HTTP endpoint, with protection of its key, timeouts and retries."""

import contextlib
import email.utils
import http.client
import ipaddress
import math
import os
import socket
import threading
import time
import urllib.parse
from datetime import datetime, timezone
from email.message import Message

from realward_hardware.errors import InputError, RealwardError
from realward_hardware.inference.batching import back_off

MAX_REPLY_BYTES = 2**20
FIRST_RETRY, LONGEST_RETRY = 0.5, 20.0  # s
# In the environment, as the key is, so that no stored config can give the key away.
PLAIN_HOST_VARIABLE = "REALWARD_PLAIN_HTTP_HOST"
_WORTH_RETRYING = (408, 409, 429, 500, 502, 503, 504)


class EndpointError(RealwardError):
    """The endpoint gave no usable reply. The message never holds the key."""


class Rejected(EndpointError):
    """The endpoint refused the request. `reason` is the whole body of its response."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class _Transient(EndpointError):
    """Another attempt may succeed."""


class Endpoint:
    """An HTTP client for `url` alone: it follows no redirect and uses no proxy. It is thread-safe.

    The key is read from the environment variable `key_variable` for each request, and not kept.
    `timeout` is the seconds for one whole attempt. A pause that the endpoint asks for holds for
    every thread, and a request fails if it would spend over `longest_wait` seconds in those.
    """

    def __init__(
        self, url: str, key_variable: str, timeout: float, attempts: int, longest_wait: float
    ) -> None:
        self._url, self._key_variable = _parse(url), key_variable
        if not 0 < timeout < math.inf or attempts < 1:
            raise InputError(
                f"An endpoint needs a timeout above 0 s and at least one attempt, "
                f"not {timeout} and {attempts}."
            )
        self._timeout, self._attempts, self._longest_wait = timeout, attempts, longest_wait
        self._paused_until, self._lock = -math.inf, threading.Lock()
        self.name = f"The endpoint {self._url.geturl()}"
        self._key()

    def post(self, body: bytes) -> str:
        """Post `body`, retrying transient failures, and return the text of the 200 response."""
        wait_budget = self._longest_wait
        for attempt in range(1, self._attempts):
            wait_budget = self._wait_out_pause(wait_budget)
            with contextlib.suppress(_Transient):
                return self._attempt(body)
            if self._paused_until <= time.monotonic():
                time.sleep(back_off(attempt, FIRST_RETRY, LONGEST_RETRY))
        self._wait_out_pause(wait_budget)
        return self._attempt(body)

    def without_key(self, text: str) -> str:
        """`text` with the key masked, since some servers echo a key that they refuse."""
        key = self._key()
        # Placeholders such as "x", for servers that ignore the key, would mask ordinary words.
        return text.replace(key, "[key]") if len(key) >= 8 else text

    def quoted(self, said: object) -> str:
        """The start of a server's text, quoted and without the key, for an error message."""
        return repr(self.without_key(str(said))[:200])

    def _wait_out_pause(self, wait_budget: float) -> float:
        """Sleep through a rate limit's pause, and return the seconds left of `wait_budget`."""
        while (pause := self._paused_until - time.monotonic()) > 0:  # others may prolong it
            if pause > wait_budget:
                raise EndpointError(
                    f"{self.name} limits the rate of requests, and asks to wait {pause:.0f} s more."
                )
            time.sleep(pause)
            wait_budget -= pause
        return wait_budget

    def _key(self) -> str:
        key, host = os.environ.get(self._key_variable, "").strip(), self._url.hostname or ""
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"The key in ${self._key_variable} has characters that no key has.")
        allowed = os.environ.get(PLAIN_HOST_VARIABLE, "").strip().lower() == host
        if key and self._url.scheme == "http" and not (allowed or _is_this_machine(host)):
            raise InputError(
                f"The key in ${self._key_variable} would travel unencrypted to {host}. Use https, "
                f"or unset the key. If you trust that network, set {PLAIN_HOST_VARIABLE}={host}."
            )
        return key

    def _attempt(self, body: bytes) -> str:
        key, where = self._key(), self.name
        try:
            status, headers, data = self._exchange(body, key)
        except (OSError, http.client.HTTPException) as error:
            raise _Transient(f"{where} did not answer: {self.quoted(error)}.") from None
        if len(data) > MAX_REPLY_BYTES:
            raise EndpointError(f"{where} sent more than {MAX_REPLY_BYTES >> 20} MiB.")
        if status in (401, 403):  # its words are left out, as they may hold a part of the key
            problem = "refused the key in" if key else "needs a key in"
            raise EndpointError(f"{where} {problem} ${self._key_variable} (status {status}).")
        if 300 <= status < 400:
            raise EndpointError(f"{where} redirects (status {status}). Give the final address.")
        text = data.decode(errors="replace")
        if status == 200:
            return text
        message = f"{where} answered with status {status}: {self.quoted(text)}."
        # OpenAI gives an empty account the status of a rate limit.
        if status not in _WORTH_RETRYING or "insufficient_quota" in text:
            raise Rejected(message, self.without_key(text))
        with self._lock:
            self._paused_until = max(self._paused_until, time.monotonic() + _pause_in(headers))
        raise _Transient(message)

    def _exchange(self, body: bytes, key: str) -> tuple[int, Message, bytes]:
        url, began = self._url, time.monotonic()
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": "application/json"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        with contextlib.closing(kind(url.netloc, timeout=self._timeout)) as connection:
            connection.connect()
            # A socket's own timeout starts again with every byte that trickles in.
            left = self._timeout - (time.monotonic() - began)
            timer = threading.Timer(left, _shut_down, [connection.sock])
            timer.start()
            try:
                connection.request("POST", f"{url.path}/chat/completions", body, headers)
                with connection.getresponse() as response:
                    return response.status, response.headers, response.read(MAX_REPLY_BYTES + 1)
            finally:
                timer.cancel()
                if time.monotonic() - began >= self._timeout:
                    raise TimeoutError(f"timed out after {self._timeout:g} s")


def _pause_in(headers: Message) -> float:
    """The seconds that a response's Retry-After headers ask for, or 0."""
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        with contextlib.suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) * unit) < math.inf:
                return seconds
    with contextlib.suppress(OverflowError, TypeError, ValueError):
        until = email.utils.parsedate_to_datetime(headers.get("retry-after", ""))
        return (until - datetime.now(timezone.utc)).total_seconds()
    return 0.0


def _parse(url: str) -> urllib.parse.SplitResult:
    """Validate the address. Errors never repeat it, as it may hold a key."""
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url.strip().rstrip("/").removesuffix("/chat/completions"))
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InputError(
                "The endpoint's address may hold no password or query. "
                "A key goes in the environment."
            )
        plain = url.isascii() and " " not in url.strip()
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise InputError("Give the endpoint's address, in the form http://127.0.0.1:8000/v1.")


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified  # vLLM prints the latter as its own


def _shut_down(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
