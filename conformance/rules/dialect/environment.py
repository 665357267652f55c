"""Jinja's sandbox, made to treat values as the engine does."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import jinja2
from jinja2 import Undefined, nodes
from jinja2.filters import FILTERS, do_dictsort
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import SandboxedEnvironment, safe_range
from jinja2.visitor import NodeTransformer

from . import builtins
from .grammar import SET_MEMBER, applied
from .values import OPERATORS, Namespace, Unsupported, described, operate, printed, type_of

_LOOP_OVER = "loop over"
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "lteq": "<=", "gt": ">", "gteq": ">=", "in": "in", "notin": "not in"}


class _OperatorsAsFilters(NodeTransformer):
    """Jinja compiles these to Python's own operations, which an environment has no say in."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> nodes.Node:
        match super().generic_visit(node):
            case nodes.BinExpr(operator=sign, left=left, right=right) if sign in OPERATORS:
                return applied(sign, left, right)
            case nodes.Compare(expr=left, ops=[first, *others]):
                whole: nodes.Node = applied(_COMPARISONS[first.op], left, first.expr)
                for before, each in zip([first, *others], others, strict=False):
                    whole = nodes.And(whole, applied(_COMPARISONS[each.op], before.expr, each.expr))
                return whole
            case nodes.Getitem(node=items, arg=nodes.Slice(start=start, stop=stop, step=step)):
                return applied("slice", items, *(each or nodes.Const(None) for each in (start, stop, step)))
            case nodes.Call(node=nodes.Name(name="raise_exception")) as call:
                # The template means to fail here, so a fault in making up its message is not to be blamed.
                words = (each.value for each in call.find_all(nodes.Const) if isinstance(each.value, str))
                call.args = [nodes.Const(" ".join(words) or "the template raises an exception")]
            case nodes.For() as loop:
                loop.iter = applied(_LOOP_OVER, loop.iter, nodes.Const(isinstance(loop.target, nodes.Tuple)))
        return node


def _raise(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(message))


def _to_json(
    value: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False, **_: Any
) -> str:
    layout: dict[str, Any] = {"indent": indent if isinstance(indent, int) else None, "separators": separators or None}
    return json.dumps(value, ensure_ascii=ensure_ascii, sort_keys=sort_keys, default=lambda _: None, **layout)


def _default(value: Any, otherwise: Any = "", boolean: Any = False, **_: Any) -> Any:
    is_missing = not value if boolean else value is None or isinstance(value, Undefined)
    return otherwise if is_missing else value


def _format(text: str, *values: Any, **_: Any) -> str:
    first, *others = text.split("{}")
    if any("{" in each for each in (first, *others)):
        raise Unsupported("placeholders other than `{}` in `format`")
    return first + "".join(f"{values[place]}{after}" for place, after in enumerate(others))


def _append(items: list[Any], item: Any) -> list[Any]:
    items.append(item)
    return items


def _set_member(owner: Any, name: str, value: Any) -> None:
    if not isinstance(owner, dict):
        raise Unsupported(f"setting a member of {described(owner)}")
    owner[name] = value


# Those that Jinja's filter of the same name, or else Python's method, does not stand in for.
_OWN: dict[str, Any] = {
    "default": _default,
    "tojson": _to_json,
    "append": _append,
    "safe": str,
    "strip": lambda text, chars=None: text.strip(chars),
    "slice": lambda items, *bounds: items[slice(*bounds)],
    "format": _format,
    "split": lambda text, separator=" ", *most: text.split(separator, *most),
    "rsplit": lambda text, separator=" ", *most: text.rsplit(separator, *most),
    "dictsort": lambda members, *options, **named: dict(do_dictsort(members, *options, **named)),
}


def _of_nothing(name: str, value: Any) -> Any:
    """What a filter makes of none, or of an undefined value."""
    if name in ("first", "last", "min", "max"):
        return Undefined()
    if name in ("length", "sum", "wordcount"):
        return 0
    return str(value) if name in {"string", "safe", "join", "truncate", *builtins.OF_TEXT} else []


def _check_arguments(name: str, value: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
    texts = {"startswith": 1, "endswith": 1, "get": 1, "replace": 2}.get(name, 0)
    for each in arguments[:texts]:
        if not isinstance(each, str) and not isinstance(value, Undefined):
            raise Unsupported(f"`{name}` given {described(each)}")
    if name == "join" and not named.get("attribute") and len(arguments) < 2:
        for each in value:
            if type_of(each) not in ("String", "Integer", "Float"):
                raise Unsupported(f"`join` of a list that holds {described(each)}")


class Engine(SandboxedEnvironment):
    """Rendering raises `Unsupported` where llama.cpp's engine fails. Any other error says nothing of the engine."""

    def __init__(self) -> None:
        extensions = ("jinja2.ext.loopcontrols", "jinja2.ext.do")
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions, finalize=printed, optimized=False)
        # The strings that a template took for lists. llama.cpp gives such a template each message as a list of parts.
        self.taken_for_lists: set[str] = set()
        self.globals = {
            "raise_exception": _raise,
            "strftime_now": lambda _: "2000-01-01",
            "dict": dict,
            "namespace": Namespace,
            "range": lambda *bounds: list(safe_range(*bounds)),
            "tojson": _to_json,
        }
        self.filters = {sign: partial(operate, sign) for sign in OPERATORS}
        self.filters |= {SET_MEMBER: _set_member, _LOOP_OVER: self._loop_over}
        self.tests["number"] = lambda value: type_of(value) in ("Integer", "Float")
        self.tests["test"] = builtins.TESTS.__contains__
        self._context = self.from_string("").new_context()

    def template_of(self, tree: nodes.Template) -> jinja2.Template:
        """Uses up the tree."""
        for name in builtins.FILTERS | {each.name for each in tree.find_all(nodes.Filter)}:
            self.filters.setdefault(name, partial(self._filter, name))
        return self.from_string(_OperatorsAsFilters().visit(tree).set_lineno(1).set_environment(self))

    def _note_as_list(self, value: Any) -> None:
        if isinstance(value, str):
            self.taken_for_lists.add(value)

    def _loop_over(self, items: Any, unpacks: bool) -> Any:
        self._note_as_list(items)
        if not isinstance(items, list | tuple | dict | Undefined):
            raise Unsupported(f"a loop over {described(items)}")
        return list(items.items()) if unpacks and isinstance(items, dict) else items

    def _filter(self, name: str, value: Any, /, *arguments: Any, **named: Any) -> Any:
        name = builtins.ALIASES.get(name, name)
        if name == "selectattr":
            self._note_as_list(value)
        if name in builtins.OF_TEXT and not isinstance(value, Undefined):
            value = str(value)
        if name not in builtins.BY_TYPE.get(type_of(value), ()):
            raise Unsupported(f"`{name}` on {described(value)}")
        return self._builtin(name, value, *arguments, **named)

    def _builtin(self, name: str, value: Any, /, *arguments: Any, **named: Any) -> Any:
        _check_arguments(name, value, arguments, named)
        if (value is None or isinstance(value, Undefined)) and name not in ("default", "tojson"):
            return _of_nothing(name, value)
        function = _OWN.get(name) or FILTERS.get(name) or getattr(type(value), name)
        result = self._context.call(function, value, *arguments, **named)
        return list(result) if isinstance(result, Iterator) or name in ("keys", "values") else result

    def _method(self, owner: Any, name: Any) -> Any:
        is_known = isinstance(name, str) and name in builtins.BY_TYPE.get(type_of(owner), ())
        return partial(self._builtin, name, owner) if is_known else None

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A method hides a member of the same name."""
        if attribute.startswith("__") and hasattr(obj, attribute):
            self.unsafe_undefined(obj, attribute)._fail_with_undefined_error()
        return self._method(obj, attribute) or self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        missing = Undefined(name=str(argument))
        if isinstance(obj, Undefined) or isinstance(argument, Undefined):
            return missing
        if isinstance(obj, LoopContext):
            return getattr(obj, argument) if argument in builtins.LOOP_FIELDS else missing
        if isinstance(obj, dict) and argument in obj:
            return obj[argument]
        if isinstance(obj, list | tuple | str) and isinstance(argument, int):
            self._note_as_list(obj)
            lowest = 0 if isinstance(obj, str) else -len(obj)
            return obj[argument] if lowest <= argument < len(obj) else missing
        if type_of(obj) == "Function" or not (isinstance(argument, str) or isinstance(obj, list | tuple | str | dict)):
            raise Unsupported(f"looking up {argument!r} in {described(obj)}")
        return self._method(obj, argument) or missing

    def call(self, context: Context, callee: Any, /, *arguments: Any, **named: Any) -> Any:
        if type_of(callee) != "Function":
            name = callee._undefined_name if isinstance(callee, Undefined) else None
            raise Unsupported(
                f"calling `{name}`, which is not defined there" if name else f"calling {described(callee)}"
            )
        if isinstance(callee, Macro):
            # The engine ignores the arguments that a macro does not take.
            arguments = arguments[: len(callee.arguments)]
            taken = (*callee.arguments[len(arguments) :], *["caller"] * callee.caller)
            named = {name: value for name, value in named.items() if name in taken}
        return super().call(context, callee, *arguments, **named)
