"""TextSGN: words are the nodes of a graph, and their dependencies its edges."""

import torch

from ...training.text_networks import TokenVectors
from .layers import WordEncoder, max_of, mean_of, places_of
from .readers import RELATIONS
from .settings import TextSgnSettings

EDGE_WIDTH = 64


class Block(torch.nn.Module):
    """A graph network block (Battaglia and others, 2018): the edges are updated, and then the nodes.

    Each word has one edge, to its head, so edges are laid out as words are.
    """

    def __init__(self, width: int, updates_edges: bool) -> None:
        super().__init__()
        self.updates_edges = updates_edges
        self.edge = torch.nn.Linear(EDGE_WIDTH + 2 * width, EDGE_WIDTH)
        self.node = torch.nn.Linear(width + 2 * EDGE_WIDTH, width)

    def forward(
        self, nodes: torch.Tensor, edges: torch.Tensor, heads: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        messages = self.edge(torch.cat([edges, nodes, heads @ nodes], dim=2)).relu()
        dependants = heads.transpose(1, 2)
        received = dependants @ messages / dependants.sum(dim=2, keepdim=True).clamp(min=1)
        nodes = nodes + self.node(torch.cat([nodes, messages, received], dim=2)).relu()
        return nodes, edges + messages if self.updates_edges else edges


class DependencyGraph(WordEncoder):
    def __init__(self, tokens: TokenVectors, settings: TextSgnSettings) -> None:
        super().__init__(tokens, settings.dropout)
        self.labelled, self.width = settings.edges != "unlabelled", 2 * settings.width
        self.nodes = torch.nn.Linear(self.size, settings.width)
        self.edges = torch.nn.Embedding(RELATIONS, EDGE_WIDTH)
        torch.nn.init.normal_(self.edges.weight, std=0.3)
        self.blocks = torch.nn.ModuleList(
            Block(settings.width, settings.edges != "fixed") for _ in range(settings.blocks)
        )

    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        words, present, marks = self.unpack(vectors)
        heads = (marks[..., :1] == places_of(present).transpose(1, 2)) * present
        nodes, edges = self.nodes(words), self.edges(marks[..., 1].long() * int(self.labelled))
        for block in self.blocks:
            nodes, edges = block(nodes, edges, heads)
        return torch.cat([max_of(nodes, present), 2 * mean_of(nodes, present)], dim=1)
