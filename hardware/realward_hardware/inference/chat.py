"""A client for OpenAI-compatible chat endpoints, such as vLLM's. Run it in a model's process."""

import base64
import contextlib
import http.client
import io
import ipaddress
import json
import math
import os
import socket
import threading
import time
import urllib.parse
from collections.abc import Sequence
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, RealwardError, missing_extra, suggest
from realward_hardware.inference.batching import back_off

MAX_REPLY_BYTES = 2**20
FIRST_RETRY, LONGEST_RETRY = 0.5, 20.0  # s
IMAGE_FORMATS = ("jpeg", "png")
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)


class EndpointError(RealwardError):
    """The endpoint gave no usable reply. The message never holds the key."""


class _Passing(EndpointError):
    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ChatClient:
    """Talks to `url` alone: it follows no redirect and uses no proxy. Threads may share one.

    The key is read from the environment variable `key_variable` for each request, and not kept.
    `timeout` is the seconds for one whole attempt.
    """

    def __init__(
        self,
        url: str,
        model: str,
        key_variable: str = "REALWARD_API_KEY",
        timeout: float = 30.0,
        attempts: int = 3,
        image_format: str = "jpeg",
    ) -> None:
        self._url = _parse(url)
        if not model:
            raise InputError("Give the name under which the endpoint serves the model.")
        if not 0 < timeout < math.inf or attempts < 1:
            raise InputError(
                f"An endpoint needs a timeout above 0 s and at least one attempt, "
                f"not {timeout} and {attempts}."
            )
        if image_format not in IMAGE_FORMATS:
            hint = suggest(image_format, IMAGE_FORMATS)
            raise InputError(f"There is no image format {image_format!r}. {hint}")
        self._model, self._key_variable, self._format = model, key_variable, image_format
        self._timeout, self._attempts = timeout, attempts
        self._key()

    def ask(
        self, prompt: str, images: Sequence[Array] = (), max_tokens: int = 32, system: str = ""
    ) -> str:
        """The model's likeliest reply. Each image is (height, width, 3) RGB bytes."""
        parts: list[dict[str, Any]] = [
            {"type": "image_url", "image_url": {"url": _data_url(image, self._format)}}
            for image in images
        ]
        messages = [{"role": "user", "content": [*parts, {"type": "text", "text": prompt}]}]
        if system:
            messages.insert(0, {"role": "system", "content": system})
        request = {"model": self._model, "messages": messages, "max_tokens": max_tokens}
        body = json.dumps({**request, "temperature": 0, "stream": False}).encode()
        for attempt in range(1, self._attempts):
            try:
                return self._attempt(body)
            except _Passing as error:
                pause = max(back_off(attempt, FIRST_RETRY, LONGEST_RETRY), error.retry_after)
                time.sleep(min(pause, LONGEST_RETRY))
        return self._attempt(body)

    def check(self) -> None:
        """Refuse a wrong address, key or model name now, with one small request."""
        try:
            self.ask("Say yes.", [np.zeros((32, 32, 3), np.uint8)], max_tokens=1)
        except EndpointError as error:
            raise InputError(str(error)) from None

    def _key(self) -> str:
        key = os.environ.get(self._key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"The key in ${self._key_variable} has characters that no key has.")
        if key and self._url.scheme == "http" and not _is_private(self._url.hostname or ""):
            raise InputError(
                f"The key in ${self._key_variable} would travel unencrypted to "
                f"{self._url.hostname}. Use https, or a private network's IP address."
            )
        return key

    def _attempt(self, body: bytes) -> str:
        key, where = self._key(), f"The endpoint {self._url.geturl()}"

        def quoted(said: object) -> str:  # some servers repeat the key that they refuse
            return repr(_without(key, str(said))[:200])

        try:
            status, retry_after, data = self._post(body, key)
        except (OSError, http.client.HTTPException) as error:
            raise _Passing(f"{where} did not answer: {quoted(error)}.") from None
        if len(data) > MAX_REPLY_BYTES:
            raise EndpointError(f"{where} sent more than {MAX_REPLY_BYTES >> 20} MiB.")
        if status in (401, 403):  # its words are left out, as they may hold a part of the key
            problem = "refused the key in" if key else "needs a key in"
            raise EndpointError(f"{where} {problem} ${self._key_variable} (status {status}).")
        if 300 <= status < 400:
            raise EndpointError(f"{where} redirects (status {status}). Give the final address.")
        text = data.decode(errors="replace")
        if status != 200:
            message = f"{where} answered with status {status}: {quoted(text)}."
            if status in _WORTH_RETRYING:
                raise _Passing(message, float(retry_after) if retry_after.isdecimal() else 0.0)
            raise EndpointError(message)
        with contextlib.suppress(LookupError, RecursionError, TypeError, ValueError):
            if isinstance(reply := json.loads(text)["choices"][0]["message"]["content"], str):
                return _without(key, reply)
        raise EndpointError(f"{where} sent no chat completion: {quoted(text)}.")

    def _post(self, body: bytes, key: str) -> tuple[int, str, bytes]:
        url, began = self._url, time.monotonic()
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": "application/json"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        with contextlib.closing(kind(url.netloc, timeout=self._timeout)) as connection:
            connection.connect()
            # A socket's own timeout starts again with every byte that trickles in.
            left = self._timeout - (time.monotonic() - began)
            alarm = threading.Timer(left, _hang_up, [connection.sock])
            alarm.start()
            try:
                connection.request("POST", f"{url.path}/chat/completions", body, headers)
                with connection.getresponse() as response:
                    data = response.read(MAX_REPLY_BYTES + 1)
                    return response.status, response.getheader("Retry-After", ""), data
            finally:
                alarm.cancel()
                if time.monotonic() - began >= self._timeout:
                    raise TimeoutError(f"timed out after {self._timeout:g} s")


def _parse(url: str) -> urllib.parse.SplitResult:
    """The address is never repeated in a refusal, as a key may have been put in it."""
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


def _is_private(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host == "localhost"


def _without(key: str, text: str) -> str:
    # Placeholders such as "x", for servers that ignore the key, would blot out ordinary words.
    return text.replace(key, "[key]") if len(key) >= 8 else text


def _hang_up(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


def _data_url(image: Array, image_format: str) -> str:
    try:
        from PIL import Image
    except ImportError as error:
        raise missing_extra("Sending images to an endpoint", "vlm", error) from None
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise InputError(f"An image is {image.shape} of {image.dtype}, not RGB bytes.")
    file = io.BytesIO()
    Image.fromarray(image).save(file, image_format, quality=90)
    return f"data:image/{image_format};base64,{base64.b64encode(file.getvalue()).decode()}"
