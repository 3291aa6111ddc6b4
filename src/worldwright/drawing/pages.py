"""HTML for reports and notebooks. Any string is escaped on its way in, unless these functions made it."""

import base64
import functools
import html
import importlib.resources
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_EMPTY = ("img", "meta")
_MOST_PLAIN_COLUMNS = 3  # a wider table becomes cards on a phone


class Html(str):
    """Text that is HTML already."""


def joined(*parts: object) -> Html:
    """Strings, escaped; `Html`, as it is; and iterables of those. None is left out."""

    def text(part: object) -> str:
        if isinstance(part, Iterable) and not isinstance(part, str):
            return joined(*part)
        return part if isinstance(part, Html) else "" if part is None else html.escape(str(part))

    return Html("".join(map(text, parts)))


def tag(name: str, /, *content: object, **attributes: object) -> Html:
    """An element. Its name may end in classes, as in "p.small"."""
    name, *classes = name.split(".")
    given = {key.replace("_", "-"): value for key, value in attributes.items()}
    given |= {"class": " ".join(classes)} if classes else {}
    opening = "".join([name, *(f' {key}="{html.escape(str(value))}"' for key, value in given.items())])
    return Html(f"<{opening}>" if name in _EMPTY else f"<{opening}>{joined(*content)}</{name}>")


def table(titles: Sequence[str], rows: Iterable[Sequence[object]], cards: bool = False) -> Html:
    cards = cards or len(titles) > _MOST_PLAIN_COLUMNS
    body = (tag("tr", (tag("td", x, data_title=title) for title, x in zip(titles, row, strict=True))) for row in rows)
    head = tag("thead", tag("tr", (tag("th", title) for title in titles)))
    return tag("table.list" + ".cards" * cards, head, tag("tbody", body))


def facts(values: Mapping[str, object]) -> Html:
    return tag("table.facts", (tag("tr", tag("th", name), tag("td", value)) for name, value in values.items()))


def image(data: bytes, kind: str, description: str) -> Html:
    return tag(f"img.{kind}", alt=description, src=f"data:image/{kind};base64,{base64.b64encode(data).decode()}")


def spans(intervals: Sequence[tuple[float, float, float]]) -> list[Html]:
    """For each `(low, middle, high)`, a bar with a dot, all on one scale."""
    finite = [x for interval in intervals for x in interval if math.isfinite(x)] or [0.0]
    least, width = min(finite), (max(finite) - min(finite)) or 1.0

    def bar(*values: float) -> Html:
        left, middle, right = (5 + 150 * min(max((x - least) / width, 0), 1) for x in values)
        line = tag("rect", x=f"{left:.1f}", y=4, width=f"{right - left:.1f}", height=4, opacity=0.4)
        return tag("svg.span", line, tag("circle", cx=f"{middle:.1f}", cy=6, r=4), aria_hidden="true")

    return [bar(*interval) for interval in intervals]


def page(title: str, *content: object) -> bytes:
    """A self-contained page, which loads nothing and runs nothing."""
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        _style(),
    )
    whole = tag("html", tag("head", head), tag("body.ww", tag("h1", title), *content), lang="en")
    return f"<!doctype html>\n{whole}\n".encode(errors="replace")


def fragment(*content: object) -> str:
    """What `_repr_html_` gives. A notebook would typeset text between dollar signs, unless told not to."""
    return str(joined(_style(), tag("div.ww.tex2jax_ignore.mathjax_ignore", *content)))


def number(value: float, scale: float = 0.0) -> str:
    """`value` for people, to about four digits of itself or of `scale`."""
    if not math.isfinite(value):
        return str(value)
    size = max(abs(value), abs(scale) if math.isfinite(scale) else 0)
    if size and not 1e-4 <= size < 1e12:
        return f"{value:.3g}"
    return f"{value + 0.0:z,.{max(0, 3 - math.floor(math.log10(size))) if size else 0}f}"


def notebook() -> Any:
    """IPython's `display` module, if this is a notebook's kernel; otherwise None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return importlib.import_module("IPython.display") if hasattr(shell, "kernel") else None


@functools.cache
def _style() -> Html:
    return tag("style", Html(importlib.resources.files("worldwright.drawing").joinpath("page.css").read_text("utf-8")))
