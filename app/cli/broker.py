"""A broker's upkeep of labels: `review` and `edition`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from .answers import File, Model, Out
from .audit import ONLY_SHOWN, Reason, Yes, asked, is_confirmed
from .decisions import show_in_views
from .terminal import terminal

commands = Typer()


@commands.command()
def review(
    file: File,
    out: Out,
    model: Model = None,
    rows: Annotated[int, Option(min=0, help="At most this many goods that are in review.")] = 200,
    sample: Annotated[int, Option(min=1, max=1000, help="Accepted rows to draw at random.")] = 30,
) -> None:
    """Write a workbook of the rows that a person should check. Its corrected copy is a batch."""
    from ...components.serving.review import write_workbook

    workspace = terminal.workspace()
    tally = write_workbook(workspace, workspace.model_name(model), file, out, rows, sample)
    terminal.show(
        asdict(tally),
        f"{out}: {tally.unsure:,} goods in review ({tally.left_out:,} more had no room), "
        f"and {tally.sampled:,} accepted rows.\n"
        f"Correct each label or tick `checked`, and put the file in {workspace.inbox}.",
    )


@commands.command()
def edition(
    correlation: Annotated[Path, Argument(metavar="FILE", help="The correlation table.")],
    old: Annotated[str, Option(metavar="COL", help="Its column of present codes.")],
    new: Annotated[str, Option(metavar="COL", help="Its column of new codes.")],
    starts: Annotated[datetime, Option(formats=["%Y-%m-%d"], help="The day that it takes effect.")],
    tariff: Annotated[str | None, Option(metavar="hs|FILE", help="The new codes with their wording.")] = None,
    model: Model = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="List every code that changes.")] = None,
    reason: Reason = "",
    yes: Yes = False,
) -> None:
    """Show what a new edition of the tariff would touch. On confirmation, adopt it."""
    from ...components.cycle.adoption import Adoption, Change
    from ...components.data.writing import write_tables
    from ...components.serving.predict import refuse_overwriting

    workspace = terminal.workspace()
    adoption = Adoption(
        workspace, workspace.model_name(model), Change(correlation, old, new, starts.date(), tariff)
    )
    touched = adoption.touched()
    if out:
        refuse_overwriting(out, correlation, Path(tariff) if tariff else None)
        write_tables([touched], out)
    summary = adoption.summary(touched)
    if adopted := is_confirmed(yes, _preview(summary), "Adopt it?"):
        adoption.adopt(asked(reason, yes))
        show_in_views(workspace)
    done = f"Adopted. It applies from {starts:%Y-%m-%d}." if adopted else f"{ONLY_SHOWN} and --reason TEXT."
    terminal.show(summary | {"adopted": adopted}, f"{_preview(summary)}\n{done}")


def _preview(summary: dict[str, Any]) -> str:
    fates = {"renumbered": "are carried over", "split": "go to review", "retired": "go to review"}
    lines = [
        f"{summary[fate]['codes']:,} codes are {fate}: their {summary[fate]['rows']:,} rows {what}."
        for fate, what in fates.items()
    ]
    lines += [
        f"  {one['rows']:>7,} rows  {one['code']} -> {one['successors'] or 'nothing'}"
        for one in summary["most_rows"]
    ]
    return "\n".join(lines)
