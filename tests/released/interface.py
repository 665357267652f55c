"""What programs can rely on, as data. `python -m tests.released.interface` prints it, to be kept at each release."""

import dataclasses
import inspect
import json

import typer.main

import gguf_conformance
from gguf_conformance import testing
from gguf_conformance.cli import app
from gguf_conformance.testing import strategies


def _parameters(thing):
    if isinstance(thing, type) and not dataclasses.is_dataclass(thing):
        return []
    return [
        " ".join([each.name, each.kind.name.lower(), *([] if each.default is each.empty else [repr(each.default)])])
        for each in inspect.signature(thing).parameters.values()
    ]


def functions():
    return {
        f"{module.__name__}.{name}": _parameters(getattr(module, name))
        for module in (gguf_conformance, testing, strategies)
        for name in module.__all__
        if callable(getattr(module, name))
    }


def _flags(parameter):
    if parameter.param_type_name == "argument":
        return [f"{parameter.name} argument {'many' if parameter.nargs < 0 else 'one'}"]
    kind = "flag" if parameter.is_flag else "repeatable" if parameter.multiple else "value"
    return [f"{name} {kind} {parameter.default!r}" for name in (*parameter.opts, *parameter.secondary_opts)]


def commands():
    return {
        name: [flag for parameter in command.params for flag in _flags(parameter)]
        for name, command in typer.main.get_command(app).commands.items()
    }


if __name__ == "__main__":
    print(json.dumps({"functions": functions(), "commands": commands()}, indent=1))
