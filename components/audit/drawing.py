"""A lineage as a graph of cards, from the subject on the left to its sources on the right."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..files import write_durably
from ..progress import printable
from ..reports.pages import render
from .outline import Node

CHARACTERS, WIDTH, LINE, PADDING, GAP, ACROSS = 46, 352, 16, 9, 12, 48


@dataclass(frozen=True)
class Card:
    x: int
    y: int
    title: list[str]
    facts: list[str]

    @property
    def height(self) -> int:
        return LINE * (len(self.title) + len(self.facts)) + 2 * PADDING

    @property
    def middle(self) -> int:
        return self.y + self.height // 2


class Graph:
    """A node's plain lines go on its card. Those with lines of their own get cards in the next column."""

    card_width, line, padding = WIDTH, LINE, PADDING

    def __init__(self, root: Node) -> None:
        self.title = root.text
        self.cards: list[Card] = []
        self.edges: list[tuple[Card, Card]] = []
        self._bottoms: dict[int, int] = {}
        self._place(root, GAP, GAP)
        self.width = max(self._bottoms) + WIDTH + GAP
        self.height = max(self._bottoms.values())

    def _place(self, node: Node, x: int, top: int) -> Card:
        facts = [line for fact in node.below if not fact.below for line in _wrapped(fact.text)]
        card = Card(x, max(top, self._bottoms.get(x, 0)), _wrapped(node.text), facts)
        self.cards.append(card)
        self._bottoms[x] = card.y + card.height + GAP
        for source in node.below:
            if source.below:
                self.edges.append((card, self._place(source, x + WIDTH + ACROSS, card.y)))
        return card


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(printable(text), CHARACTERS, subsequent_indent="\u00a0\u00a0")


def draw(root: Node, path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".html"):
        raise InputError(
            f"{path.name} is not a kind of drawing that douane makes. End its name in .svg or .html."
        )
    page = render("lineage-graph" if path.suffix.lower() == ".svg" else "lineage", graph=Graph(root))
    write_durably(path, page.encode())
