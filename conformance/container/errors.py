"""Faults that stop the reader."""

from typing import Literal

FormatFault = Literal["not-gguf", "version", "truncated", "malformed"]


class FormatError(Exception):
    """The bytes cannot be read as GGUF."""

    def __init__(
        self, fault: FormatFault, message: str, subject: str, expected: object = None, actual: object = None
    ) -> None:
        super().__init__(fault, message, subject, expected, actual)
        self.fault = fault
        self.message = message
        self.subject = subject
        self.expected = expected
        self.actual = actual

    def __str__(self) -> str:
        return f"{self.subject}: {self.message}"
