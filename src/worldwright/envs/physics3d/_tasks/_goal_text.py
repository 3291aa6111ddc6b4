"""The text of a goal, parsed into a tree. Nothing in it is ever evaluated as Python."""

import re
from typing import NamedTuple

DEEPEST = 16
LONGEST = 4000
_TOKEN = re.compile(r"""[(),]|"[^"]*"|'[^']*'|[^\s(),]+""")


class GoalError(Exception):
    def __init__(self, column: int, problem: str) -> None:
        super().__init__(problem)
        self.column = column  # from 0


class Term(NamedTuple):
    """A name or a number, or with `arguments` a predicate."""

    text: str
    column: int
    arguments: tuple["Term", ...] | None = None


def parse_goal(text: str) -> Term:
    if len(text) > LONGEST:
        raise GoalError(LONGEST, f"is longer than the limit of {LONGEST:,} characters.")
    tokens = [Term("", len(text)), *reversed([Term(match[0], match.start()) for match in _TOKEN.finditer(text)])]

    def unexpected(token: Term, wanted: str) -> GoalError:
        return GoalError(token.column, f"{f'has {token.text!r:.40}' if token.text else 'ends'} where {wanted} is due.")

    def term(depth: int) -> Term:
        if (head := tokens.pop()).text in ("", "(", ")", ","):
            raise unexpected(head, "a name or a number")
        if tokens[-1].text != "(":
            return head._replace(text=head.text.strip("\"'"))
        if depth > DEEPEST:
            raise GoalError(head.column, f"is nested deeper than the limit of {DEEPEST}.")
        tokens.pop()
        arguments = [term(depth + 1)]
        while (mark := tokens.pop()).text == ",":
            arguments.append(term(depth + 1))
        if mark.text != ")":
            raise unexpected(mark, "a comma or a closing bracket")
        return head._replace(arguments=tuple(arguments))

    goal = term(1)
    if tokens[-1].text:
        raise GoalError(tokens[-1].column, "has text after its end. Join two goals with And(a, b) or Or(a, b).")
    return goal
