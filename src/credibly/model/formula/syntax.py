"""A formula's text as a tree, by recursive descent. Nothing in it is ever evaluated as code.

The operators bind as in R, the tightest first: ^, a sign, :, %in%, * and /, + and -, | and ||.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, NoReturn

from credibly.errors import FormulaError

MOST_CHARACTERS = 50_000
MOST_DEPTH = 30
CONTEXT = 40  # characters either side of the place that a message points at

_TOKEN = re.compile(
    r"""(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?(?![\w.]))
    | (?P<name>(?:[\w.]|[^\x00-\x7f\s])+) | `(?P<quoted>[^`]+)` | (?P<text>"[^"]*"|'[^']*')
    | (?P<sign>\*\*|\|\||%in%|[<>=!]=|\S)""",
    re.VERBOSE,
)
_CHAINS = (
    ("bar", ("|", "||")),
    ("sum", ("+", "-")),
    ("product", ("*", "/")),
    ("within", ("%in%",)),
    ("colon", (":",)),
)
_SPELLINGS = {
    "**": "Write a power as I(x^2).",
    "%": "The one operator with % is %in%, as in a + b %in% a.",
    "`": "A name in backticks needs one at each end.",
    **dict.fromkeys("\"'", "A quote is not closed."),
    **dict.fromkeys(
        ("<", ">", "<=", ">=", "==", "!="), "A formula can't compare. Add a column that does."
    ),
}


@dataclass(frozen=True)
class Node:
    """Two are equal if they say the same, wherever they stand and however they are spaced."""

    kind: str  # name, dot, number, text, call, argument, brackets, minus, power, or a chain's
    value: str  # the name, number or text; of a call its function, and of an argument its keyword
    parts: tuple["Node", ...]
    signs: tuple[str, ...]  # of a chain: those between its parts
    source: str = field(compare=False, repr=False)
    start: int = field(compare=False)
    end: int = field(compare=False)

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def label(self) -> str:
        """As a summary names it."""
        return self.value if self.kind == "name" else " ".join(self.text.split())

    def walk(self, *kinds: str) -> Iterator["Node"]:
        """Itself and all within it; or only those of these kinds."""
        if not kinds or self.kind in kinds:
            yield self
        for part in self.parts:
            yield from part.walk(*kinds)

    def without_dot(self, dot: Sequence[str]) -> list["Node"]:
        """A dot as the columns that it stands for, and anything else as it is."""
        return [replace(self, kind="name", value=n) for n in dot] if self.kind == "dot" else [self]

    def refuse(self, message: str) -> NoReturn:
        raise error_at(self.source, self.start, self.end, message)


class Sides(NamedTuple):
    left: Node | None
    right: Node
    more: tuple[tuple[Node, Node], ...] = ()  # the sides of what follows each ";"


def error_at(source: str, start: int, end: int, message: str) -> FormulaError:
    first, end = max(start - CONTEXT, 0), min(end, start + CONTEXT)
    before, after = "…" if first else "", "…" if end + CONTEXT < len(source) else ""
    line = "".join(c if c.isprintable() else " " for c in source[first : end + CONTEXT])
    mark = " " * (len(before) + start - first) + "^" * max(end - start, 1)
    return FormulaError(f"{message}\n  {before}{line}{after}\n  {mark}")


@lru_cache(maxsize=64)
def parse(source: str) -> Sides:
    parser = _FormulaParser(source)
    left = None if parser.peek() == "~" else parser.chain()
    if not parser.peek() and left is not None:
        left.refuse('A formula needs a ~ after its target, as in "y ~ x".')
    parser.expect("~")
    right, more = parser.chain(), []
    while parser.peek() == ";" and parser.take() and parser.peek() != "":
        name = parser.atom()
        parser.expect("~")
        more.append((name, parser.chain()))
    parser.expect("")
    return Sides(left, right, tuple(more))


class _Token(NamedTuple):
    kind: str
    value: str
    start: int
    end: int


class _FormulaParser:
    def __init__(self, source: str) -> None:
        if len(source) > MOST_CHARACTERS:
            raise FormulaError(
                f"The formula has {len(source):,} characters, and the limit is "
                f"{MOST_CHARACTERS:,}. A dot stands for all the other columns."
            )
        self.source, self.at, self.depth = source, 0, 0
        self.tokens = [
            _Token(str(match.lastgroup), match[str(match.lastgroup)], *match.span())
            for match in _TOKEN.finditer(source)
        ]
        self.tokens.append(_Token("sign", "", len(source), len(source)))

    def peek(self, ahead: int = 0) -> str | None:
        """The next token, if it is a sign. The end is the sign ""."""
        token = self.tokens[min(self.at + ahead, len(self.tokens) - 1)]
        return token.value if token.kind == "sign" else None

    def take(self) -> _Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def expect(self, sign: str) -> None:
        if self.peek() != sign:
            wanted = repr(sign) if sign else "+ and another term"
            if self.peek() is None:
                wanted += ". A name with spaces or signs goes in backticks, as in `body mass`"
            self.refuse(f"Expected {wanted}.")
        self.take()

    def refuse(self, message: str) -> NoReturn:
        token = self.tokens[self.at]
        raise error_at(
            self.source, token.start, token.end, _SPELLINGS.get(self.peek() or "", message)
        )

    def chain(self, level: int = 0) -> Node:
        """Parts joined by the signs of this level. They lie side by side, so a long sum is flat."""
        if level == len(_CHAINS):
            return self.signed()
        (kind, joining), first = _CHAINS[level], self.at
        parts, signs = [self.chain(level + 1)], []
        while self.peek() in joining:
            signs.append(self.take().value)
            parts.append(self.chain(level + 1))
        return self.node(first, kind, "", parts, signs) if signs else parts[0]

    def signed(self) -> Node:
        first, self.depth = self.at, self.depth + 1
        if self.depth > MOST_DEPTH:
            self.refuse(f"The formula is nested more than {MOST_DEPTH} deep.")
        if self.peek() in ("+", "-"):
            negative, node = self.take().value == "-", self.signed()
            node = self.node(first, "minus", "", [node]) if negative else node
        else:
            node = self.atom()
            if self.peek() == "^":
                self.take()
                node = self.node(first, "power", "", [node, self.signed()])
        self.depth -= 1
        return node

    def atom(self) -> Node:
        first = self.at
        if self.peek() == "(":
            self.take()
            inner = self.chain()
            self.expect(")")
            return self.node(first, "brackets", "", [inner])
        if self.peek() is not None:
            self.refuse("Expected a column here." if self.peek() else "The formula ends too soon.")
        kind, value, *_ = self.take()
        if kind == "name" and self.peek() == "(":
            return self.node(first, "call", value, self.arguments())
        kind = "dot" if (kind, value) == ("name", ".") else "name" if kind == "quoted" else kind
        return self.node(first, kind, value[1:-1] if kind == "text" else value)

    def arguments(self) -> list[Node]:
        arguments: list[Node] = []
        self.expect("(")
        while self.peek() != ")":
            if arguments:
                self.expect("," if self.peek() == "," else ")")
            first = self.at
            if self.peek() is None and self.peek(1) == "=":
                keyword, _ = self.take(), self.take()
                arguments.append(self.node(first, "argument", keyword.value, [self.chain()]))
            else:
                arguments.append(self.chain())
        self.take()
        return arguments

    def node(
        self,
        first: int,
        kind: str,
        value: str,
        parts: Sequence[Node] = (),
        signs: Sequence[str] = (),
    ) -> Node:
        """Of the tokens from `first` to the last that was taken."""
        span = self.tokens[first].start, self.tokens[self.at - 1].end
        return Node(kind, value, tuple(parts), tuple(signs), self.source, *span)


def name_node(column: str) -> Node:
    """For a column that an argument names, and no formula."""
    return Node("name", column, (), (), column, 0, len(column))
