"""A fitted tree as text, as SQL and as a diagram."""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

from fftree.tree.columns import Feature
from fftree.tree.rules import Condition, Node, depth_first, number

_BOX_WIDTH, _BOX_GAP, _LINE, _PADDING = 280, 36, 15, 6
_CHARACTERS = 44  # Of a 10-pixel monospaced font, that fit a box.


def _heading(node: Node) -> str:
    return node.condition.text if node.condition else "everyone"


def _summary(node: Node, positive: Any) -> str:
    label = positive if isinstance(positive, str) else "positive"
    summary = f"{node.n:,} rows, {node.positive_rate:.1%} {label}"
    if abs(node.probability - node.positive_rate) >= 0.0005:
        summary += f", pooled to {node.probability:.1%}"
    note = " (overruled by a limit)" if node.is_overruled else ""
    return f"predict {node.prediction}{note}; {summary}" if node.is_leaf else summary


def _cautions(node: Node) -> list[str]:
    attributes = dict.fromkeys(attribute for attribute, _ in node.stands_in_for)
    return [f"{node.feature} stands in for {attribute}" for attribute in attributes]


def as_text(nodes: Sequence[Node], positive: Any) -> str:
    lines = []
    for node in depth_first(nodes):
        indent = "|   " * node.depth
        lines.append(f"{indent}{_heading(node)}: {_summary(node, positive)}")
        for gap in node.gaps:
            checked = f" ({', '.join(map(str, gap.groups))})" if gap.groups else ""
            lines.append(f"{indent}|   [split's gap] {gap.text}{checked}")
        lines += [f"{indent}|   [caution] {text}" for text in _cautions(node)]
    return "\n".join(lines)


def as_sql(nodes: Sequence[Node]) -> str:
    expressions: dict[int, str] = {}
    for node in reversed(nodes):
        if node.left is None or node.right is None:
            expressions[node.id] = _literal(node.prediction)
            continue
        indent = "\n" + "  " * node.depth
        condition = nodes[node.left].condition
        assert condition is not None
        expressions[node.id] = (
            f"CASE WHEN {_test(condition)}{indent}  THEN {expressions.pop(node.left)}"
            f"{indent}  ELSE {expressions.pop(node.right)}{indent}END"
        )
    return expressions[0]


def _test(condition: Condition) -> str:
    """A left branch's condition. Where it comes out NULL, CASE takes the right branch."""
    column = '"' + condition.feature.replace('"', '""') + '"'
    text, feature = f"CAST({column} AS VARCHAR)", condition.seen or Feature(condition.feature)
    if (listed := condition.categories) is not None:
        folded = [k for k, one in feature.by_folded.items() if one in listed and type(one) is str]
        pairs = (column, listed), (f"LOWER(TRIM({text}))", folded)
        tests = [_is_in(operand, values) for operand, values in pairs if values]
        return " OR ".join([*tests, f"{column} IS NULL"] if condition.missing else tests)
    if feature.placeholders:
        column = f"CASE WHEN {_is_in(text, feature.placeholders)} THEN NULL ELSE {column} END"
    # The tree compares doubles, and takes NaN for missing where databases take it for large.
    value = f"NULLIF(CAST({column} AS DOUBLE PRECISION), 'NaN')"
    if condition.high is None:
        return f"{value} IS NOT NULL"
    test = f"{value} < {_literal(condition.high)}"
    return f"COALESCE({test}, TRUE)" if condition.missing else test


def _is_in(operand: str, values: Sequence[Any]) -> str:
    return f"{operand} IN ({', '.join(map(_literal, values))})"


def _literal(value: Any) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        text = number(value)  # An exponent makes it a double; a decimal may round differently.
        return f"{text}e0" if "." in text and "e" not in text else text
    return str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"


def as_svg(nodes: Sequence[Node], positive: Any) -> str:
    """Left to right, with a node level with its first child, so that height follows the leaves."""
    shapes = []
    tops: dict[int, int] = {}
    free = [_PADDING] * (max(node.depth for node in nodes) + 1)  # The next free y in each column.
    ordered = depth_first(nodes)
    for at, node in enumerate(ordered):
        heading = _wrap(_heading(node))
        texts = _summary(node, positive), *(f"split: {gap.text}" for gap in node.gaps)
        texts += tuple(f"caution: {text}" for text in _cautions(node))
        details = [line for text in texts for line in _wrap(text)]
        last = next(leaf for leaf in ordered[at:] if leaf.is_leaf)
        above = 0 if node.parent is None else tops[node.parent]
        x = _PADDING + node.depth * (_BOX_WIDTH + _BOX_GAP)
        y = tops[node.id] = max(above, *free[node.depth : last.depth + 1])
        height = (len(heading) + len(details)) * _LINE + 2 * _PADDING
        free[node.depth :] = [max(y, taken) for taken in free[node.depth :]]
        free[node.depth] = y + height + 2 * _PADDING
        if node.parent is not None:
            path = f"M{x - _BOX_GAP} {above + _LINE}h{_BOX_GAP // 2}V{y + _LINE}H{x}"
            shapes.append(f'<path d="{path}" fill="none" stroke="#667"/>')
        outcome = "#d9ebf7" if node.prediction == positive else "#fce5cd"
        fill = outcome if node.is_leaf else "#f4f4f6"
        shapes.append(
            f'<rect x="{x}" y="{y}" width="{_BOX_WIDTH}" height="{height}" rx="4" '
            f'fill="{fill}" stroke="#667"/>'
        )
        for row, line in enumerate(heading + details, start=1):
            weight = ' font-weight="bold"' if row <= len(heading) else ""
            place = f'x="{x + _PADDING}" y="{y + row * _LINE + 2}"'
            shapes.append(f"<text {place}{weight}>{escape(line)}</text>")
    width = len(free) * (_BOX_WIDTH + _BOX_GAP) - _BOX_GAP + 2 * _PADDING
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{max(free)}" '
        f'viewBox="0 0 {width} {max(free)}" font-family="monospace" font-size="10">'
        '<title>Decision tree</title><rect width="100%" height="100%" fill="#fff"/>'
        f"{''.join(shapes)}</svg>"
    )


def _wrap(text: str) -> list[str]:
    printable = "".join(c if c.isprintable() else " " for c in text)  # XML bars control codes.
    return textwrap.wrap(printable, _CHARACTERS)
