"""What a version's codes mean, for people."""

import polars as pl

from ..audit.history import History
from ..audit.records import Version
from ..data.rows import Deliveries
from ..workspace import Workspace

LONGEST_CODE = 10


def wording(workspace: Workspace, history: History, version: Version) -> dict[str, str]:
    """The text of each code in the tariff that it was trained with. Empty for labels that are not codes."""
    taxonomy = Deliveries.behind(workspace, history, version).taxonomy
    if not taxonomy:
        return {}
    return dict(taxonomy.describe(LONGEST_CODE).select(pl.col("path").list.last(), "text").iter_rows())
