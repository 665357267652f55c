"""Parse a template that either Jinja or llama.cpp's engine can parse, and note what the engine cannot."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jinja2 import Environment, nodes
from jinja2.parser import Parser

from .builtins import ESCAPES, STATEMENTS

# Filters that stand for `set` on a member, and on any other expression. No template can spell their names.
SET_MEMBER, SET_OTHER = "set member", "set other"
_VALUE = "_value_to_set"


class Lack(NamedTuple):
    """Something in a template that the engine does not have."""

    construct: str
    line: int


def applied(name: str, operand: nodes.Node, *arguments: nodes.Node) -> nodes.Filter:
    return nodes.Filter(operand, name, list(arguments), [], None, None, lineno=operand.lineno)


def _token_lacks(environment: Environment, source: str) -> Iterator[Lack]:
    for line, kind, text in environment.lex(source):
        if kind == "raw_begin":
            yield Lack("the statement `raw`", line)
        elif kind in ("block_begin", "block_end") and "+" in text:
            yield Lack("`+` for whitespace control", line)
        elif kind == "string":
            unknown = (each for each in re.findall(r"\\(.)", text, re.DOTALL) if each not in ESCAPES)
            yield from (Lack(f"the escape `\\{each}`" if each.strip() else "line joining", line) for each in unknown)
        elif kind in ("integer", "float") and not re.fullmatch(r"[0-9.]+", text):
            yield Lack("numbers with an exponent, a base or an underscore", line)
        elif kind in ("name", "whitespace") and not text.isascii():
            yield Lack("names and spaces outside ASCII", line)


class Grammar(Parser):
    """`lacks` is whole once `parse` has returned. The engine refuses a template with any of them as it loads."""

    def __init__(self, environment: Environment, source: str) -> None:
        super().__init__(environment, source)
        self.lacks = list(_token_lacks(environment, source))

    def _lack(self, construct: str, line: int | None = None) -> None:
        self.lacks.append(Lack(construct, line or self.stream.current.lineno))

    def parse_statement(self) -> nodes.Node | list[nodes.Node]:
        tag = self.stream.current
        if tag.test_any("name:generation", "name:endgeneration"):
            # They mark an answer for training, and need not pair up.
            next(self.stream)
            return []
        if tag.value not in STATEMENTS:
            self._lack(f"the statement `{tag.value}`")
        return super().parse_statement()

    def parse_statements(self, end_tokens: tuple[str, ...], drop_needle: bool = False) -> list[nodes.Node]:
        if self.stream.current.test("colon"):
            self._lack("a colon at the end of a statement")
        return super().parse_statements(end_tokens, drop_needle)

    def parse_set(self) -> Any:
        """The engine sets a member of any object, where Jinja wants a namespace."""
        line = next(self.stream).lineno
        target = self.parse_tuple(may_be_bare=True)
        if target.can_assign():
            return self._assignment(target.set_ctx("store"), line)
        value = nodes.Name(_VALUE, "load")
        if isinstance(target, nodes.Getattr):
            store = applied(SET_MEMBER, target.node, nodes.Const(target.attr), value)
        else:
            store = applied(SET_OTHER, value)
        return [self._assignment(nodes.Name(_VALUE, "store"), line), nodes.ExprStmt(store).set_lineno(line)]

    def _assignment(self, target: nodes.Node, line: int) -> nodes.Node:
        if self.stream.skip_if("assign"):
            return nodes.Assign(target, self.parse_tuple(may_be_bare=True), lineno=line)
        return nodes.AssignBlock(target, None, self.parse_statements(("name:endset",), drop_needle=True), lineno=line)

    def parse_for(self) -> nodes.For:
        loop = super().parse_for()
        if loop.recursive:
            self._lack("recursive loops", loop.lineno)
        return loop

    def parse_filter_block(self) -> nodes.FilterBlock:
        block = super().parse_filter_block()
        if block.filter.node:
            self._lack("several filters on a `filter` block", block.lineno)
        return block

    def parse_call_block(self) -> nodes.CallBlock:
        block = super().parse_call_block()
        if not isinstance(block.call.node, nodes.Name):
            self._lack("a `call` block on anything but a name", block.lineno)
        return block

    def parse_signature(self, node: Any) -> None:
        """A parameter without a default may follow one that has one."""
        node.args, node.defaults = [], []
        for _ in self._items("lparen", "rparen"):
            node.args.append(nodes.Name(self.stream.expect("name").value, "param", lineno=node.lineno))
            if self.stream.skip_if("assign"):
                node.defaults.append(self.parse_expression())
            elif node.defaults:
                node.defaults.append(nodes.Const(None))

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        """Pauses at each item between brackets. The engine does not insist on the commas."""
        self.stream.expect(opening)
        while not self.stream.skip_if(closing):
            yield
            self.stream.skip_if("comma")

    def parse_list(self) -> nodes.List:
        line = self.stream.current.lineno
        return nodes.List([self.parse_expression() for _ in self._items("lbracket", "rbracket")], lineno=line)

    def parse_dict(self) -> nodes.Dict:
        line, pairs = self.stream.current.lineno, []
        for _ in self._items("lbrace", "rbrace"):
            key = self.parse_expression()
            self.stream.expect("colon")
            pairs.append(nodes.Pair(key, self.parse_expression(), lineno=key.lineno))
        return nodes.Dict(pairs, lineno=line)

    def parse_call_args(self) -> tuple[list[nodes.Expr], list[nodes.Keyword], nodes.Expr | None, nodes.Expr | None]:
        """They may come in any order."""
        positional, named, spread = [], [], {}
        for _ in self._items("lparen", "rparen"):
            token = self.stream.current
            if token.test_any("mul", "pow"):
                next(self.stream)
                spread[token.type] = self.parse_expression()
            elif token.test("name") and self.stream.look().test("assign"):
                self.stream.skip(2)
                named.append(nodes.Keyword(token.value, self.parse_expression(), lineno=token.lineno))
            else:
                positional.append(self.parse_expression())
        return positional, named, spread.get("mul"), spread.get("pow")

    def parse_tuple(  # type: ignore[override]
        self, simplified: bool = False, with_condexpr: bool = True, may_be_bare: bool = False, **options: Any
    ) -> nodes.Expr:
        line, ends = self.stream.current.lineno, options.get("extra_end_rules")
        is_enclosed = options.get("explicit_parentheses")
        if is_enclosed and self.is_tuple_end():
            self._lack("the empty tuple")
            return nodes.Tuple([], "load", lineno=line)

        def item() -> nodes.Expr:
            # Only a loop's `if` is not part of the expression before it.
            return self.parse_primary() if simplified else self.parse_expression(with_condexpr or not ends)

        items = [item()]
        if not self.stream.current.test("comma"):
            return items[0]
        if not (is_enclosed or simplified or may_be_bare):
            self._lack("a tuple without parentheses")
        while self.stream.skip_if("comma"):
            if self.is_tuple_end(ends):
                self._lack("a comma at the end of a tuple")
                break
            items.append(item())
        return nodes.Tuple(items, "load", lineno=line)

    def parse_math1(self) -> nodes.Expr:
        """`~` binds as `+` and `-` do."""
        left = self.parse_math2()
        while (token := self.stream.current).test_any("add", "sub", "tilde"):
            next(self.stream)
            left = applied(token.value, left, self.parse_math2())
        return left

    def parse_pow(self) -> nodes.Expr:
        found = self.parse_unary()
        while self.stream.skip_if("pow"):
            self._lack("the operator `**`")
            found = applied("**", found, self.parse_unary())
        return found

    def parse_test(self, node: nodes.Expr) -> nodes.Expr:
        test = super().parse_test(node)
        if self.stream.current.test("pipe"):
            self._lack("a filter straight after a test")
        return test

    def parse_subscribed(self) -> nodes.Expr:
        index = super().parse_subscribed()
        if self.stream.current.test("comma"):
            self._lack("a comma in a subscript")
        return index
