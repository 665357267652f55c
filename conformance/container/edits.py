"""Typed changes to a model, which rules offer as mends and users ask for."""

from dataclasses import dataclass

from .saver import Tensor
from .values import Value


@dataclass(frozen=True)
class SetKey:
    name: str
    value: Value


@dataclass(frozen=True)
class UnsetKey:
    name: str


@dataclass(frozen=True)
class SetItem:
    """One entry of an array, such as a token's text or type."""

    name: str
    index: int
    item: object


@dataclass(frozen=True)
class DropTensor:
    name: str


@dataclass(frozen=True)
class RenameTensor:
    name: str
    to: str


@dataclass(frozen=True)
class PutTensor:
    """It takes the place of the tensor of its name, or else is added."""

    tensor: Tensor


Edit = SetKey | UnsetKey | SetItem | DropTensor | RenameTensor | PutTensor
