"""The tree as a picture, with each split in its owner's colour."""

import colorsys
import unicodedata
from xml.etree.ElementTree import Element, SubElement, tostring

from vertree.core.errors import printable
from vertree.core.render.naming import NamedNode
from vertree.core.render.text import LONGEST_TEST, outcome, shortened

_PLAIN = "#eceff1"
_ROW, _BOX, _GAP, _MARGIN = 32, 20, 14, 12
_LETTER = 7.3
"""The width of a letter in a 12-pixel monospace font, which makes every width known."""
_LONGEST_LABEL = 36


def owner_colours(root: NamedNode) -> dict[str, str]:
    """Pale colours, each a golden angle from the last, so that any number stay apart."""
    owners = sorted({node.owner for node in root.depth_first() if node.owner})
    shades = (colorsys.hls_to_rgb((0.58 + 0.382 * at) % 1, 0.82, 0.7) for at in range(len(owners)))
    return {
        owner: "#" + bytes(round(255 * part) for part in shade).hex()
        for owner, shade in zip(owners, shades, strict=True)
    }


def as_dot(root: NamedNode) -> str:
    """For Graphviz."""
    colours = owner_colours(root)
    lines = ["digraph tree {", "  rankdir=LR;", '  node [shape=box, style="filled,rounded"];']
    for node in root.depth_first():
        label = _dot_text(outcome(node))
        if node.children:
            label = "\\n".join(_dot_text(text) for text in (node.column or "?", node.owner) if text)
        colour = colours.get(node.owner or "", _PLAIN) if node.children else "white"
        lines.append(f'  n{node.number} [label="{label}", fillcolor="{colour}"];')
        if node.parent:
            edge = f"n{node.parent.number} -> n{node.number}"
            lines.append(f'  {edge} [label="{_dot_text(shortened(node.test, LONGEST_TEST))}"];')
    return "\n".join([*lines, "}"])


def as_svg(root: NamedNode) -> str:
    """From left to right with a line for each leaf, so that depth costs width and never crowds."""
    nodes, colours = root.depth_first(), owner_colours(root)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    svg.attrib |= {"font-family": "DejaVu Sans Mono, Menlo, Consolas, monospace", "font-size": "12"}
    SubElement(svg, "title").text = "Decision tree"
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    right = float(_MARGIN)
    for owner, colour in colours.items():
        right = _box(svg, owner, right, _MARGIN + _BOX / 2, colour) + _GAP / 2
    heights = _heights(nodes, top=_MARGIN + _BOX / 2 + (1.5 * _ROW if colours else 0))
    ends: dict[int, float] = {}
    widest_test: dict[int, float] = {}
    for node in nodes:
        x, y = float(_MARGIN), heights[node.number]
        if parent := node.parent:
            start, fork = ends[parent.number], ends[parent.number] + _GAP / 2
            x = fork + _GAP + widest_test[parent.number]
            path = f"M{start:.0f} {heights[parent.number]:.0f}H{fork:.0f}V{y:.0f}H{x:.0f}"
            SubElement(svg, "path", d=path, fill="none", stroke="#90a4ae")
            _label(svg, node.test, fork + _GAP / 2, y - 4)
        if node.children:
            widest_test[node.number] = max(_width(child.test) for child in node.children)
            colour = colours.get(node.owner or "", _PLAIN)
            ends[node.number] = _box(svg, node.column or "?", x, y, colour)
        else:
            ends[node.number] = _box(svg, outcome(node), x, y, "white")
    width, height = max(right, *ends.values()) + _MARGIN, max(heights.values()) + _BOX / 2 + _MARGIN
    svg.attrib |= {"width": f"{width:.0f}", "height": f"{height:.0f}"}
    svg.set("viewBox", f"0 0 {width:.0f} {height:.0f}")
    return tostring(svg, "unicode")


def _heights(nodes: list[NamedNode], top: float) -> dict[int, float]:
    leaves = (node for node in nodes if not node.children)
    heights = {leaf.number: top + _ROW * line for line, leaf in enumerate(leaves)}
    for node in reversed(nodes):
        if node.children:
            first, last = node.children[0], node.children[-1]
            heights[node.number] = (heights[first.number] + heights[last.number]) / 2
    return heights


def _box(svg: Element, text: str, x: float, y: float, colour: str) -> float:
    """Returns where the box ends."""
    width = _width(text) + 12
    place = {"x": x, "y": y - _BOX / 2, "width": width, "height": _BOX, "rx": 4}
    sizes = {key: f"{value:.0f}" for key, value in place.items()}
    SubElement(svg, "rect", sizes, fill=colour, stroke="#78909c")
    _label(svg, text, x + 6, y + 4)
    return x + width


def _label(svg: Element, text: str, x: float, y: float) -> None:
    element = SubElement(svg, "text", x=f"{x:.0f}", y=f"{y:.0f}")
    element.text = _short(text)
    if element.text != printable(text):
        SubElement(element, "title").text = printable(text)


def _short(text: str) -> str:
    return shortened(printable(text), _LONGEST_LABEL)


def _width(text: str) -> float:
    return _LETTER * sum(1 + (unicodedata.east_asian_width(mark) in "WF") for mark in _short(text))


def _dot_text(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
