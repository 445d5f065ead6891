"""The parts that the pages of both platforms are made of."""

from collections.abc import Iterable, Sequence

from tilerun._reports.markup import Content, Html, table, tag

ROWS = 8  # That a table shows at first.
_MORE_ROWS = 200


def card(heading: str, *content: Content) -> Html:
    return tag("section", tag("h2", heading), content)


def long_table(columns: dict[str, str], rows: Sequence[Sequence[Content]]) -> Content:
    if not rows:
        return tag("p.quiet", "None.")
    rest = rows[ROWS : ROWS + _MORE_ROWS]
    left_out = len(rows) - ROWS - len(rest)
    label = f"{len(rest):,} more" + (f" ({left_out:,} others are left out)" if left_out > 0 else "")
    more = tag("details.more", tag("summary", label), table(columns, rest)) if rest else None
    return table(columns, rows[:ROWS]), more


def figure_row(figures: Iterable[tuple[str, str, str]]) -> Html:
    """Each is a label, a value and a remark."""
    return tag(
        "div.figures",
        (tag("div", tag("span", a), tag("b", b), tag("span", c)) for a, b, c in figures),
    )
