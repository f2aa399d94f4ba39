"""What every command shares: the workspace that it was pointed at, and the way that it prints."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ...components.progress import printable

if TYPE_CHECKING:
    from ...components.workspace import Workspace


class Terminal:
    root = Path()
    as_json = False
    output: TextIO = sys.stdout
    """The real standard output. While a command runs, whatever else is printed goes to standard error."""

    def workspace(self) -> Workspace:
        from ...components.workspace import Workspace

        return Workspace(self.root)

    def show(self, document: object, text: str) -> None:
        print(json.dumps(document, indent=2) if self.as_json else printable(text), file=self.output)


terminal = Terminal()


def quality(metrics: Mapping[str, float]) -> str:
    if "accuracy" not in metrics:
        return "no rows to score"
    text = f"{metrics['accuracy']:.1%} right on {metrics['rows']:,.0f} rows"
    text += f", F1 {metrics['f1']:.1%}" if "f1" in metrics else ""
    text += f"; {metrics['accepted_share']:.0%} accepted"
    return text + (
        f", {precision:.1%} of them right" if (precision := metrics.get("accepted_precision")) else ""
    )
