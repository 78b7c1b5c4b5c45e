"""The tree as a picture: each split in its owner's colour, and each leaf shaded by its number."""

import math
from dataclasses import dataclass
from functools import cached_property
from xml.etree.ElementTree import Element, SubElement, tostring

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from vertree.core.errors import printable
from vertree.core.render.colours import WHITE, Shading, owner_colours
from vertree.core.render.nodes import NamedNode
from vertree.core.render.text import LONGEST_TEST, leaf_facts, shortened

_PLAIN = "#eceff1"
_OUTLINE = "#78909c"
# These sizes are in pixels.
_LINE = 14
_PADDING = 6
_GAP = 14
_MARGIN = 12
_SWATCH = 18
_LETTER = 7.3
"""The width of a letter in a 12-pixel monospace font, which makes every width known."""
_LETTERS_IN_A_LINE = 36
_CONSOLE = Console()
"""rich needs a console to wrap text. Nothing is printed on it."""


def as_dot(root: NamedNode) -> str:
    """Return the tree in Graphviz's DOT language."""
    owners = owner_colours(root)
    shading = Shading.of(root)
    lines = ["digraph tree {", "  rankdir=LR;", '  node [shape=box, style="filled,rounded"];']
    for node in root.depth_first():
        colour = _fill(node, owners, shading)
        if node.children:
            label = _dot_text(*filter(None, (node.column or "?", node.owner)))
            look = f'fillcolor="{colour}"'
        else:
            label = _dot_text(*leaf_facts(node))
            look = _dot_leaf(colour)
        lines.append(f'  n{node.number} [label="{label}", {look}];')
        if node.parent:
            edge = f"n{node.parent.number} -> n{node.number}"
            lines.append(f'  {edge} [label="{_dot_text(shortened(node.test, LONGEST_TEST))}"];')
    if shading:
        lines += ["  subgraph cluster_key {", f'    label="{_dot_text(shading.title)}";']
        for name, end in (("low", 0), ("high", -1)):
            label = _dot_text(shading.ends[end])
            look = _dot_leaf(shading.ramp[end])
            lines.append(f'    {name} [label="{label}", {look}];')
        lines.append("  }")
    return "\n".join([*lines, "}"])


def as_svg(root: NamedNode) -> str:
    """Return the tree as SVG.

    It runs from left to right with a band for each leaf, so that a deep tree is wide, not crowded.
    """
    nodes = root.depth_first()
    owners = owner_colours(root)
    shading = Shading.of(root)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    svg.attrib |= {"font-family": "DejaVu Sans Mono, Menlo, Consolas, monospace", "font-size": "12"}
    SubElement(svg, "title").text = "Decision tree"
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    right, top = _draw_key(svg, owners, shading)
    tests = {node.number: _Label.of(node.test) for node in nodes}
    boxes = {
        node.number: _Label.of(*([node.column or "?"] if node.children else leaf_facts(node)))
        for node in nodes
    }
    heights, bottom = _heights(nodes, boxes, tests, top)
    ends: dict[int, float] = {}
    widest_test: dict[int, float] = {}
    for node in nodes:
        x = float(_MARGIN)
        y = heights[node.number]
        test = tests[node.number]
        if parent := node.parent:
            start = ends[parent.number]
            fork = start + _GAP / 2
            x = fork + _GAP + widest_test[parent.number]
            path = f"M{start:.0f} {heights[parent.number]:.0f}H{fork:.0f}V{y:.0f}H{x:.0f}"
            SubElement(svg, "path", d=path, fill="none", stroke="#90a4ae")
            test.draw(svg, fork + _GAP / 2, y - test.height - 1)
        if node.children:
            widest_test[node.number] = max(tests[child.number].width for child in node.children)
        colour = _fill(node, owners, shading)
        is_split = bool(node.children)
        ends[node.number] = boxes[node.number].draw_boxed(svg, x, y, colour, is_split)
    width = max(right, *ends.values()) + _MARGIN
    height = bottom + _MARGIN
    svg.attrib |= {"width": f"{width:.0f}", "height": f"{height:.0f}"}
    svg.set("viewBox", f"0 0 {width:.0f} {height:.0f}")
    return tostring(svg, "unicode")


@dataclass(frozen=True)
class _Label:
    """A block of text in a picture. Its sizes are in pixels."""

    lines: list[str]

    @classmethod
    def of(cls, *texts: str) -> "_Label":
        """Return a label in which each text starts a line, and is wrapped but never cut."""
        lines = []
        for text in map(printable, texts):
            # A set of a thousand categories would be a tower, so its lines grow longer too.
            letters = max(_LETTERS_IN_A_LINE, math.isqrt(4 * cell_len(text)))
            lines += [line.plain.rstrip() for line in Text(text).wrap(_CONSOLE, letters)]
        return cls(lines)

    @cached_property
    def width(self) -> float:
        return _LETTER * max(map(cell_len, self.lines))

    @property
    def height(self) -> float:
        return _LINE * len(self.lines)

    @property
    def box_height(self) -> float:
        return self.height + _PADDING

    def draw(self, svg: Element, x: float, top: float) -> None:
        for number, line in enumerate(self.lines, 1):
            baseline = top + number * _LINE - 3
            SubElement(svg, "text", x=f"{x:.0f}", y=f"{baseline:.0f}").text = line

    def draw_boxed(self, svg: Element, x: float, y: float, colour: str, is_round: bool) -> float:
        """Draw the text in a box whose left side is centred on (x, y). Return its right edge."""
        width = self.width + 2 * _PADDING
        box = _rectangle(svg, x, y - self.box_height / 2, width, self.box_height, colour)
        if is_round:
            box.set("rx", "6")
        self.draw(svg, x + _PADDING, y - self.height / 2)
        return x + width


def _fill(node: NamedNode, owners: dict[str, str], shading: Shading | None) -> str:
    if node.children:
        return owners.get(node.owner or "", _PLAIN)
    return shading.colour(node) if shading else WHITE


def _draw_key(svg: Element, owners: dict[str, str], shading: Shading | None) -> tuple[float, float]:
    """Draw the owners' colours above the leaves' scale. Return the key's right and lower edges."""
    right = float(_MARGIN)
    top = float(_MARGIN)
    if owners:
        names = [_Label.of(owner) for owner in owners]
        height = max(name.box_height for name in names)
        for name, colour in zip(names, owners.values(), strict=True):
            right = name.draw_boxed(svg, right, top + height / 2, colour, is_round=True) + _GAP / 2
        top += height + _GAP / 2
    if shading:
        title, low, high = map(_Label.of, (f"Leaves: {shading.title}", *shading.ends))
        title.draw(svg, _MARGIN, top)
        top += title.height + 2
        low.draw(svg, _MARGIN, top)
        x = _MARGIN + low.width + _PADDING
        for colour in shading.ramp:
            _rectangle(svg, x, top, _SWATCH, _LINE, colour)
            x += _SWATCH
        high.draw(svg, x + _PADDING, top)
        right = max(right, _MARGIN + title.width, x + _PADDING + high.width)
        top += max(low.height, high.height) + _GAP / 2
    return right, top + (_GAP / 2 if owners or shading else 0)


def _heights(
    nodes: list[NamedNode], boxes: dict[int, _Label], tests: dict[int, _Label], top: float
) -> tuple[dict[int, float], float]:
    """Return each node's y, and the lower edge of the tree. `nodes` are depth first.

    A subtree has a band of its own, which also holds its root's box and the test above its edge.
    """
    above: dict[int, float] = {}
    below: dict[int, float] = {}
    from_parent: dict[int, float] = {}
    for node in reversed(nodes):
        half_box = boxes[node.number].box_height / 2
        up = max(half_box, tests[node.number].height + 1)
        down = half_box
        if node.children:
            places = []
            end = -_GAP / 2
            for child in node.children:
                places.append(end + _GAP / 2 + above[child.number])
                end = places[-1] + below[child.number]
            middle = (places[0] + places[-1]) / 2
            for child, place in zip(node.children, places, strict=True):
                from_parent[child.number] = place - middle
            up = max(up, middle)
            down = max(down, end - middle)
        above[node.number] = up
        below[node.number] = down
    root = nodes[0].number
    heights = {root: top + above[root]}
    for node in nodes:
        for child in node.children:
            heights[child.number] = heights[node.number] + from_parent[child.number]
    return heights, heights[root] + below[root]


def _rectangle(svg: Element, x: float, y: float, width: float, height: float, fill: str) -> Element:
    place = {"x": x, "y": y, "width": width, "height": height}
    sizes = {key: f"{value:.0f}" for key, value in place.items()}
    return SubElement(svg, "rect", sizes, fill=fill, stroke=_OUTLINE)


def _dot_leaf(colour: str) -> str:
    return f'style=filled, fillcolor="{colour}"'


def _dot_text(*lines: str) -> str:
    return "\\n".join(
        printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for line in lines
    )
