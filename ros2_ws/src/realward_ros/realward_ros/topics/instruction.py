"""The `instruction` topic as an input: the latest sentence holds until the next."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from std_msgs.msg import String

from realward_hardware.channels import Channel, Values
from realward_hardware.errors import InputError
from realward_hardware.robots import INSTRUCTION, INSTRUCTION_TEXT, text_as_channel
from realward_ros.node import LATCHED, OFFERED, Program
from realward_ros.topics.topic_input import Input

NAMES = (INSTRUCTION.name, INSTRUCTION_TEXT.name)


class Instruction(Input):
    """The latest sentence. An unusable one ends the last, so that no old task is carried on."""

    def __init__(
        self,
        program: Program,
        channels: Sequence[Channel],
        encode: Callable[[list[str]], Any] | None,
    ) -> None:
        super().__init__(
            program, "instruction", String, channels, self._embed, math.inf, qos=LATCHED
        )
        program.subscribe(String, "instruction", self._receive, OFFERED)  # from one not latched
        self._encode, self.text = encode, ""
        if text := program.parameter("instruction", ""):
            self._embed(message := String(data=text))  # a bad one ends the node
            self._receive(message)

    def silent(self, now: float) -> bool:
        """Return whether no sentence has come yet: one never grows old."""
        return self.arrived == -math.inf

    def _embed(self, message: Any) -> Values:
        self.text = ""
        if not (text := message.data.strip()):
            raise InputError("The instruction is empty.")
        values = {INSTRUCTION_TEXT.name: text_as_channel(text)}
        if self._encode:
            values[INSTRUCTION.name] = self._encode([text])[0]
        self.text = text
        return values
