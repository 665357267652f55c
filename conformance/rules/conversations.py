"""The conversations that a chat template is tried on, shaped as llama.cpp passes them."""

import copy
import json
from dataclasses import dataclass, replace
from typing import Any

QUESTION, ANSWER, FOLLOW_UP = "Probe question", "Probe answer", "Probe follow-up"
ARGUMENT = "Probe argument"
_SYSTEM, _RESULT = "Probe instructions", "Probe result"
# Mistral's templates insist on nine letters and digits.
_CALL_ID = "call00001"
_ARGUMENTS = {"city": ARGUMENT, "days": 2}
_TOOL = {
    "name": "forecast",
    "description": "Probe tool",
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Where"},
            "days": {"type": "integer", "description": "For how long"},
        },
        "required": ["city"],
    },
}


@dataclass(frozen=True)
class Conversation:
    # Each role with its text. An answer without text calls the tool.
    turns: tuple[tuple[str, str], ...]
    has_tools: bool = False
    # llama.cpp chooses these to suit the template.
    in_parts: bool = False
    arguments_as_text: bool = False
    with_reasoning: bool = False

    def forms(self) -> list["Conversation"]:
        """The ways to put it. Some templates insist on reasoning in each answer, or on a system message."""
        return [self, replace(self, with_reasoning=True), replace(self, turns=(("system", _SYSTEM), *self.turns))]

    def before(self, text: str) -> "Conversation":
        return replace(self, turns=self.turns[: [each for _, each in self.turns].index(text)])

    def _message(self, role: str, text: str) -> dict[str, Any]:
        message: dict[str, Any] = {"role": role, "content": [{"type": "text", "text": text}] if self.in_parts else text}
        if role == "assistant" and self.with_reasoning:
            message["reasoning_content"] = ""
        if role == "tool":
            message |= {"name": _TOOL["name"], "tool_call_id": _CALL_ID}
        elif not text:
            call = {
                "name": _TOOL["name"],
                "arguments": json.dumps(_ARGUMENTS) if self.arguments_as_text else _ARGUMENTS,
            }
            message["tool_calls"] = [{"type": "function", "function": call, "id": _CALL_ID}]
        return message

    def variables(self, prompting: bool = True) -> dict[str, Any]:
        """A copy, since a template can change them. llama.cpp leaves undefined what is empty or off."""
        found: dict[str, Any] = {"messages": [self._message(*turn) for turn in self.turns], "enable_thinking": True}
        found |= {"datetime": "Jan 01 2000", "date_string": "01 Jan 2000"}
        if self.has_tools:
            found["tools"] = [{"type": "function", "function": _TOOL}]
        if prompting:
            found["add_generation_prompt"] = True
        return copy.deepcopy(found)


FIRST_QUESTION = Conversation((("user", QUESTION),))
TOOL_CALL = Conversation((("user", QUESTION), ("assistant", ""), ("tool", _RESULT)), has_tools=True)
CHAT = "a chat of three messages"
BY_NAME = {
    "a first question": FIRST_QUESTION,
    CHAT: Conversation((("user", QUESTION), ("assistant", ANSWER), ("user", FOLLOW_UP))),
    "a system message": Conversation((("system", _SYSTEM), ("user", QUESTION))),
    "a question with tools": replace(FIRST_QUESTION, has_tools=True),
    "a tool call and its result": TOOL_CALL,
}
