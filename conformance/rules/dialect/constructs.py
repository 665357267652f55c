"""Find what the engine parses and cannot run, in every branch of a template."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from jinja2 import nodes

from . import builtins
from .grammar import SET_MEMBER, SET_OTHER, Lack

_GIVING_TEXT = frozenset(("~", "tojson", "string", "trim", "join", "indent", *builtins.OF_TEXT))
_TAKING_ATTRIBUTES = frozenset(("map", "sort", "join", "sum", "min", "max", "unique"))


def _literal(node: nodes.Node | None) -> Any:
    return node.value if isinstance(node, nodes.Const) else None


def _called(node: nodes.Node | None) -> str | None:
    """The name of a variable or a member."""
    match node:
        case nodes.Name(name=name) | nodes.Getattr(attr=name) | nodes.Getitem(arg=nodes.Const(value=str(name))):
            return name
    return None


class Constructs:
    def __init__(self, tree: nodes.Template) -> None:
        self.tree = tree
        self.macros: dict[str, list[nodes.Macro]] = defaultdict(list)
        for macro in tree.find_all(nodes.Macro):
            self.macros[macro.name].append(macro)
        self.variables = Counter(name.name for name in tree.find_all(nodes.Name) if name.ctx != "load")
        assigned = [(_called(each.target) or "", each.node) for each in tree.find_all(nodes.Assign)]
        self.constants = {name: value for name, value in assigned if self.variables[name] == 1}
        self.tool_arguments = {"arguments", *(name for name, value in assigned if _called(value) == "arguments")}
        # A template may ask whether its runtime has a function or a method before it calls it.
        asked = (each.node for each in tree.find_all(nodes.Test))
        conditions = (each.test for each in tree.find_all(nodes.If))
        self.guarded = set(map(_called, (*asked, *conditions)))

    def lacks(self, given_mappings: bool) -> list[Lack]:
        """`given_mappings` says that a tool call's arguments never come as text, so that a branch for that is dead."""
        reachable = self._reachable(self.tree, given_mappings)
        return [Lack(construct, node.lineno) for node in reachable for construct in self._of(node)]

    def _holds_of_mapping(self, test: nodes.Node) -> bool | None:
        """What a test of the type of a tool call's arguments gives. None for any other test."""
        match test:
            case nodes.Not(node=inner) if (holds := self._holds_of_mapping(inner)) is not None:
                return not holds
            case nodes.Test(name="string" | "mapping") if _called(test.node) in self.tool_arguments:
                return test.name == "mapping"
        return None

    def _reachable(self, node: nodes.Node, given_mappings: bool) -> Iterator[nodes.Node]:
        yield node
        dead: tuple[str, ...] = ()
        if isinstance(node, nodes.Call) and _called(node.node) == "raise_exception":
            # The template fails there, whatever becomes of the message.
            dead = ("args",)
        elif given_mappings and isinstance(node, nodes.If | nodes.CondExpr):
            holds = self._holds_of_mapping(node.test)
            dead = () if holds is None else ("elif_", "else_", "expr2") if holds else ("body", "expr1")
        for child in node.iter_child_nodes(exclude=dead):
            yield from self._reachable(child, given_mappings)

    def _known(self, node: nodes.Node | None) -> nodes.Node | None:
        """A variable that is set only once, to a literal, stands for it. One that is tested may come from outside."""
        value = (
            self.constants.get(node.name) if isinstance(node, nodes.Name) and node.name not in self.guarded else None
        )
        return value if isinstance(value, nodes.Literal) else node

    def _is_text(self, node: nodes.Node | None) -> bool:
        if isinstance(node, nodes.Filter):
            return node.name in _GIVING_TEXT or (node.name == "+" and any(map(self._is_text, [*node.args, node.node])))
        return isinstance(_literal(self._known(node)), str)

    def _is_array(self, node: nodes.Node | None) -> bool:
        return isinstance(self._known(node), nodes.List | nodes.Tuple)

    def _of(self, node: nodes.Node) -> Iterator[str]:
        match node:
            case nodes.Filter(name=name) if name.isidentifier():
                yield from self._of_filter(node)
            case nodes.Filter(name=name) if name == SET_OTHER:
                yield "`set` with a subscript or a filter"
            case nodes.Test(name=name) if name not in builtins.TESTS:
                yield f"the test `{name}`"
            case nodes.Getattr(node=nodes.Name(name="loop"), attr=field) if field not in builtins.LOOP_FIELDS:
                yield f"`loop.{field}`"
            case nodes.Call(node=nodes.Getattr(node=nodes.Name(name="loop"))):
                pass
            case nodes.Call(node=nodes.Getattr(node=operand, attr=name)):
                yield from self._of_method(name, operand, node)
            case nodes.Call(node=nodes.Name(name=name)) if name not in self.variables and name not in self.guarded:
                yield from self._of_function(name, node)
            case nodes.Macro():
                used = {each.name for each in node.find_all(nodes.Name)} - self.variables.keys()
                yield from (f"a macro's `{name}`" for name in ("varargs", "kwargs") if name in used)
            case nodes.Mod(left=left, right=right) if (
                self._is_text(left) or self._is_text(right) or isinstance(right, nodes.Tuple | nodes.Dict)
            ):
                yield "`%` for formatting a string"
            case nodes.Mul(left=left, right=right) if self._is_array(left) or self._is_array(right):
                yield "`*` for repeating a list"
            case nodes.For(iter=items) if self._is_text(items):
                yield "loops over a string"

    def _of_filter(self, call: nodes.Filter) -> Iterator[str]:
        name, first = builtins.ALIASES.get(call.name, call.name), next(iter(call.args), None)
        if call.name not in builtins.FILTERS:
            yield f"the filter `{call.name}`"
        elif self._is_text(call.node) and name not in builtins.BY_TYPE["String"]:
            yield f"the filter `{call.name}` for a string"
        elif name == "map" and isinstance(mapped := _literal(first), str) and mapped not in builtins.FILTERS:
            yield f"the filter `{mapped}`"
        elif name == "format" and "%" in str(_literal(self._known(call.node))):
            yield "`%` for formatting a string"
        else:
            yield from self._of_arguments(name, call)

    def _of_method(self, name: str, operand: nodes.Node, call: nodes.Call) -> Iterator[str]:
        first = next(iter(call.args), None)
        if name not in builtins.METHODS:
            if name not in self.guarded and not (self.macros and name in self._members):
                yield f"the method `{name}`"
        elif (
            name == "join"
            and first
            and (self._is_text(operand) or not (self._is_array(operand) or self._is_text(first)))
        ):
            yield "the method `join` of a string"
        elif name == "pop" and (self._is_text(first) or len(call.args) > 1):
            yield "the method `pop` of a mapping"
        elif name == "format" and re.search(r"\{(?!\})", str(_literal(self._known(operand)))):
            yield "placeholders other than `{}` in `format`"
        else:
            yield from self._of_arguments(name, call)

    @cached_property
    def _members(self) -> set[object]:
        """The names that the template gives to members of its own objects, which may hold macros."""
        stored = (each.args[0] for each in self.tree.find_all(nodes.Filter) if each.name == SET_MEMBER)
        keys = (each.key for each in self.tree.find_all(nodes.Pair))
        return {*map(_literal, (*stored, *keys)), *(each.key for each in self.tree.find_all(nodes.Keyword))}

    def _of_arguments(self, name: str, call: nodes.Call | nodes.Filter) -> Iterator[str]:
        """Of a filter or a method that the engine has."""
        positional, named = dict(enumerate(call.args)), {each.key: each.value for each in call.kwargs}
        if name in ("startswith", "endswith") and self._is_array(positional.get(0)):
            yield f"`{name}` with several choices"
        if name == "default" and not (positional or named or call.dyn_args):
            yield "`default` with no argument"
        if name == "replace" and (_literal(positional.get(2)) or named):
            yield "`replace` with a count"
        if name in ("split", "rsplit") and named:
            yield f"`{name}` with named arguments"
        if name in builtins.TEST_ARGUMENT:
            test = _literal(positional.get(builtins.TEST_ARGUMENT[name]))
            if isinstance(test, str) and test not in builtins.TESTS:
                yield f"the test `{test}`"
        by_place = positional.get(0) if name in ("selectattr", "rejectattr") else None
        if "." in str(_literal(named.get("attribute") if name in _TAKING_ATTRIBUTES else by_place)):
            yield f"a dotted attribute in `{name}`"

    def _of_function(self, name: str, call: nodes.Call) -> Iterator[str]:
        if name in self.macros:
            needed = min(len(macro.args) - len(macro.defaults) for macro in self.macros[name])
            if len(call.args) + len(call.kwargs) < needed and not (call.dyn_args or call.dyn_kwargs):
                yield f"calls that leave out an argument with no default, as of `{name}`"
        elif name not in builtins.GLOBALS | builtins.SPEECH_GLOBALS | {"caller", "loop"}:
            yield f"the function `{name}`"
