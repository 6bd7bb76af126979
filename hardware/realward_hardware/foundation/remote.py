"""A VLM behind an OpenAI-compatible endpoint, asked how to drive. It needs no torch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from realward_hardware.channels import Values
from realward_hardware.foundation import replies
from realward_hardware.foundation.question import DEFAULT_SIZE, Situation, check_size, situation
from realward_hardware.foundation.serving import as_payload, served
from realward_hardware.inference import Payload
from realward_hardware.inference.chat import ChatClient, EndpointError
from realward_hardware.inference.server import Model

MAX_AT_ONCE = 16  # requests


class RemoteDriver:
    """`prompt` replaces the usual one, with {speed} and {command} filled in."""

    def __init__(
        self, client: ChatClient, picture_size: int | None = None, prompt: str | None = None
    ) -> None:
        check_size(picture_size)
        self._client, self.size, self._template = client, picture_size or DEFAULT_SIZE, prompt

    def __call__(self, questions: Sequence[Values]) -> list[replies.Reply | EndpointError]:
        return self.answer([situation(question, self.size) for question in questions])

    def answer(self, situations: Sequence[Situation]) -> list[replies.Reply | EndpointError]:
        """They are sent together, so that the endpoint can batch them."""
        with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
            return list(pool.map(self._ask, situations))

    def _ask(self, seen: Situation) -> replies.Reply | EndpointError:
        text = replies.prompt(seen, self._template)
        try:
            reply = self._client.ask(text, [np.asarray(seen.image)], replies.MAX_TOKENS)
        except EndpointError as error:
            return error
        return replies.parse(reply)


def load(picture_size: int | None = None, prompt: str | None = None, **endpoint: Any) -> Model:
    """The service's factory. `endpoint` has the arguments of `ChatClient`."""
    client = ChatClient(**endpoint)
    driver = RemoteDriver(client, picture_size, prompt)
    client.check()

    def answer(situations: Sequence[Situation]) -> list[Payload | Exception]:
        pairs = zip(driver.answer(situations), situations, strict=True)
        return [got if isinstance(got, Exception) else as_payload(got, seen) for got, seen in pairs]

    return served(answer, driver.size)
