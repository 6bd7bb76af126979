"""A VLM behind an OpenAI-compatible endpoint, asked how to drive. It needs no torch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from realward_hardware.channels import Values
from realward_hardware.errors import InputError
from realward_hardware.inference import Payload
from realward_hardware.inference.chat import ChatClient, CutOff, EndpointError
from realward_hardware.inference.server import Model
from realward_hardware.vlm import replies
from realward_hardware.vlm.question import DEFAULT_SIZE, Situation, check_size, situation
from realward_hardware.vlm.serving import as_payload, require_usable, served

MAX_AT_ONCE = 16  # requests
REASONING_TOKENS = 2048


class RemoteDriver:
    """Asks a VLM behind a chat endpoint for an acceleration and a steering angle.

    `prompt` replaces the usual one, with {speed} and {command} filled in. Without `max_tokens`, the
    budget starts with enough for two numbers, and rises to REASONING_TOKENS once a reply is cut
    off.
    """

    def __init__(
        self,
        client: ChatClient,
        picture_size: int | None = None,
        prompt: str | None = None,
        max_tokens: int | None = None,
    ) -> None:
        check_size(picture_size)
        self._client, self.size, self._template = client, picture_size or DEFAULT_SIZE, prompt
        self._tokens = max_tokens or replies.MAX_TOKENS
        self._most_tokens = max_tokens or REASONING_TOKENS

    def __call__(self, questions: Sequence[Values]) -> list[replies.Reply | EndpointError]:
        """A reply or an error for each question, in order."""
        return self.answer([situation(question, self.size) for question in questions])

    def answer(self, situations: Sequence[Situation]) -> list[replies.Reply | EndpointError]:
        """A reply or an error for each situation. They are sent concurrently, for batching."""
        with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
            return list(pool.map(self._ask, situations))

    def _ask(self, seen: Situation) -> replies.Reply | EndpointError:
        text, tokens = replies.prompt(seen, self._template), self._tokens
        try:
            reply = self._client.ask(text, [np.asarray(seen.image)], tokens)
        except CutOff as error:
            if tokens == self._most_tokens:
                return replies.Reply(str(error), problem=replies.CUT_OFF)
            self._tokens = self._most_tokens
            return self._ask(seen)
        except EndpointError as error:
            return error
        return replies.parse(reply)


def load(
    picture_size: int | None = None,
    prompt: str | None = None,
    max_tokens: int | None = None,
    **endpoint: Any,
) -> Model:
    """The service's model factory. `endpoint` has the arguments of `ChatClient`."""
    driver = RemoteDriver(ChatClient(**endpoint), picture_size, prompt, max_tokens)

    def trial(seen: Situation) -> replies.Reply:
        (got,) = driver.answer([seen])
        if isinstance(got, EndpointError):
            raise InputError(str(got))
        return got

    require_usable(trial, driver.size)

    def answer(situations: Sequence[Situation]) -> list[Payload | Exception]:
        pairs = zip(driver.answer(situations), situations, strict=True)
        return [got if isinstance(got, Exception) else as_payload(got, seen) for got, seen in pairs]

    return served(answer, driver.size)
