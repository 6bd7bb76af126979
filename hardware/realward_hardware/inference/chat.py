"""A client for OpenAI-compatible chat endpoints, such as vLLM's. Run it in a model's process."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, missing_extra, suggest
from realward_hardware.inference.endpoint import Endpoint, Rejected
from realward_hardware.inference.endpoint import EndpointError as EndpointError

IMAGE_FORMATS = ("jpeg", "png")
OWN_FIELDS = ("model", "messages", "stream", "max_tokens", "max_completion_tokens")
_THINKING, _THOUGHT = "<think>", "</think>"  # in the reply, where the server does not split it


class CutOff(EndpointError):
    """The model ran out of tokens, so its reply may be incomplete."""


class ChatClient:
    """Sends prompts and images to `model` at the endpoint `url`. It is thread-safe.

    The key is in the environment variable `key_variable`. `timeout` is the seconds for one attempt,
    and `longest_wait` those that a request may wait for a rate limit. `request` holds further
    fields of every request, such as `reasoning_effort`.
    """

    def __init__(
        self,
        url: str,
        model: str,
        key_variable: str = "REALWARD_API_KEY",
        timeout: float = 30.0,
        attempts: int = 3,
        image_format: str = "jpeg",
        longest_wait: float = 120.0,
        request: Mapping[str, Any] | None = None,
    ) -> None:
        self._endpoint = Endpoint(url, key_variable, timeout, attempts, longest_wait)
        if not model:
            raise InputError("Give the name under which the endpoint serves the model.")
        if image_format not in IMAGE_FORMATS:
            hint = suggest(image_format, IMAGE_FORMATS)
            raise InputError(f"There is no image format {image_format!r}. {hint}")
        if taken := [field for field in request or () if field in OWN_FIELDS]:
            raise InputError(f"A request's {taken[0]} is set by Realward, and cannot be given.")
        self._format = image_format
        self._fields = {"model": model, "stream": False, **(request or {})}
        # OpenAI's reasoning models refuse both, but Ollama reads no other name for the budget.
        self._budget_field, self._greedy = "max_tokens", "temperature" not in self._fields

    def ask(
        self, prompt: str, images: Sequence[Array] = (), max_tokens: int = 32, system: str = ""
    ) -> str:
        """The model's whole reply, without its reasoning, which counts towards `max_tokens`.

        Each image is (height, width, 3) RGB bytes.
        """
        parts: list[dict[str, Any]] = [
            {"type": "image_url", "image_url": {"url": _data_url(image, self._format)}}
            for image in images
        ]
        messages = [{"role": "user", "content": [*parts, {"type": "text", "text": prompt}]}]
        if system:
            messages.insert(0, {"role": "system", "content": system})
        while True:  # each of the two fields can be refused only once
            greedy, budget_field = self._greedy, self._budget_field
            request = {**self._fields, "messages": messages, budget_field: max_tokens}
            if greedy:
                request["temperature"] = 0
            try:
                return self._reply_in(self._endpoint.post(json.dumps(request).encode()), max_tokens)
            except Rejected as error:
                if "output limit was reached" in error.reason:  # OpenAI, with no token of a reply
                    raise self._cut_off(max_tokens, "") from None
                if budget_field == "max_tokens" and "max_completion_tokens" in error.reason:
                    self._budget_field = "max_completion_tokens"
                elif greedy and "temperature" in error.reason:
                    self._greedy = False
                else:
                    raise

    def check(self) -> None:
        """Send one small request, and raise InputError if the address, key or model is wrong."""
        try:
            self.ask("Say yes.", [np.zeros((32, 32, 3), np.uint8)], max_tokens=16)
        except CutOff:
            pass  # the model exists, and began to answer
        except EndpointError as error:
            raise InputError(str(error)) from None

    def _reply_in(self, text: str, max_tokens: int) -> str:
        endpoint = self._endpoint
        try:
            choice = json.loads(text)["choices"][0]
            ending, message = choice.get("finish_reason"), choice["message"]
            # While a model thinks, vLLM's content is null and Ollama's is empty.
            reply = (message.get("content") or "").rpartition(_THOUGHT)[2]
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            said = endpoint.quoted(text)
            raise EndpointError(f"{endpoint.name} sent no chat completion: {said}.") from None
        if ending == "length" or reply.lstrip().startswith(_THINKING):
            raise self._cut_off(max_tokens, reply)
        if ending in ("abort", "content_filter", "error"):
            raise EndpointError(f"{endpoint.name} broke off its reply ({ending}).")
        if not reply.strip():
            raise EndpointError(f"{endpoint.name} sent an empty reply: {endpoint.quoted(message)}.")
        return endpoint.without_key(reply)

    def _cut_off(self, max_tokens: int, reply: str) -> CutOff:
        state = f"at {self._endpoint.quoted(reply)}" if reply else "while it was still reasoning"
        return CutOff(
            f"The model was cut off after {max_tokens} tokens, {state}. Raise max_tokens, or have "
            "it reason less, as with the request field reasoning_effort."
        )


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
