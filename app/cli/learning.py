"""From a file to a champion: `init`, `ingest` and `retrain`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from ...components.errors import InputError
from ...components.faults import explained
from ...components.progress import say
from .terminal import quality, terminal

if TYPE_CHECKING:
    from ...components.cycle.outcome import Outcome
    from ...components.workspace import Workspace

commands = Typer()


def _columns(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


@commands.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    source: Annotated[Path, Option("--from", metavar="FILE", help="A first file of labelled rows.")],
    label: Annotated[
        list[str],
        Option(metavar="COL[,COL]", help="The label, or a path from the top down. Repeat for more models."),
    ],
    text: Annotated[list[str] | None, Option(metavar="COL", help="An input column. It may repeat.")] = None,
    taxonomy: Annotated[str | None, Option(metavar="hs|FILE", help="The labels are tariff codes.")] = None,
    digits: Annotated[int, Option(help="Cut longer codes to this.")] = 6,
    id: Annotated[str, Option(metavar="COL[,COL]", help="What names a row, so that it can be amended.")] = "",
    date: Annotated[str | None, Option(metavar="COL", help="Orders the revisions of a row.")] = None,
    image: Annotated[
        str | None, Option(metavar="COL", help="A photo's path, from the file's folder.")
    ] = None,
    video: Annotated[str | None, Option(metavar="COL", help="A video's path, in the same way.")] = None,
    reviews: Annotated[
        Path | None, Option(metavar="FILE", help="A second table, with the id's columns.")
    ] = None,
    review_text: Annotated[
        list[str] | None, Option(metavar="COL", help="A column of --reviews, or else of the products' file.")
    ] = None,
    stars: Annotated[str | None, Option(metavar="COL", help="The column of --reviews with 1 to 5.")] = None,
    task: Annotated[str, Option(metavar="classify|match|read")] = "classify",
    left: Annotated[str | None, Option(metavar="COL", help="To match: one description.")] = None,
    right: Annotated[str | None, Option(metavar="COL", help="To match: the other.")] = None,
    kind: Annotated[str | None, Option(metavar="COL", help="To read: text, code or number.")] = None,
) -> None:
    """Make a workspace, with a copy of a first file in its inbox."""
    from ...components.new_workspace import Request, create_workspace

    paths = [_columns(path) for path in label]
    if not all(paths):
        raise InputError("--label needs a column's name.")
    if ((left or right) and task != "match") or (kind and task != "read"):
        raise InputError("--left and --right go with --task match, and --kind with --task read.")
    if (reviews and not review_text) or (not reviews and (stars or len(review_text or []) > 1)):
        raise InputError("--reviews needs --review-text. --stars and a second --review-text need --reviews.")
    inputs = [*(text or []), *filter(None, [left, right, kind])]
    request = Request(
        source,
        inputs,
        paths,
        taxonomy,
        digits,
        _columns(id),
        date,
        image,
        task,
        video,
        reviews,
        review_text or (),
        stars,
    )
    settings, warnings = create_workspace(folder, request)
    for warning in warnings:
        say(f"Warning: {warning}")
    terminal.show(
        {"workspace": str(folder.resolve()), "models": list(settings.models), "warnings": warnings},
        f"Made {folder / 'douane.toml'} for: {', '.join(settings.models)}\n"
        f"Next: douane -C {shlex.quote(str(folder))} retrain",
    )


@commands.command()
@explained
def ingest(files: Annotated[list[Path], Argument(metavar="FILE...")]) -> None:
    """Accept or quarantine each file."""
    from ...components.data import batches
    from ...components.operations.backup import back_up, check_not_behind

    workspace = terminal.workspace()
    check_not_behind(workspace)
    receipts = batches.ingest(workspace, files)
    back_up(workspace)
    terminal.show([asdict(receipt) for receipt in receipts], "\n".join(map(str, receipts)))


@commands.command()
def retrain(
    model: Annotated[str | None, Argument(help="Default: every model.")] = None,
    family: Annotated[
        list[str] | None, Option(help="A family to compete, in place of the settings'.")
    ] = None,
    budget: Annotated[str | None, Option(help="The time for each model, such as 10m.")] = None,
    force: Annotated[bool, Option("--force", help="Train even if nothing is new.")] = False,
) -> None:
    """Ingest the inbox, train on what is new, and promote it if the gate agrees."""
    outcomes = run_cycle(terminal.workspace(), model, family or [], budget, force)
    terminal.show([outcome.model_dump() for outcome in outcomes], "\n".join(map(summary, outcomes)))


@explained
def run_cycle(
    workspace: Workspace,
    model: str | None = None,
    families: Sequence[str] = (),
    budget: str | None = None,
    force: bool = False,
) -> list[Outcome]:
    from ...components.cycle.idle import outcomes_if_idle
    from ...components.cycle.plan import check_settings
    from ...components.setting_types import seconds
    from ...flows.runs import close_killed_run, sole_run

    names, limit = workspace.model_names(model), seconds(budget) if budget else None
    for name in names:
        check_settings(workspace, name, families)
    if not force and (outcomes := outcomes_if_idle(workspace, names, families)):
        from ...components.cycle.views import update_views

        close_killed_run(workspace)
        update_views(workspace)
        return outcomes

    with sole_run(workspace):
        from ...flows.retrain import retrain as flow

        return flow(str(workspace.root), model, list(families), limit, force)


def summary(outcome: Outcome) -> str:
    lines = [f"{outcome.model}: {outcome.decision}. {outcome.reason}"]
    if outcome.version:
        lines.append(
            f"  Version {outcome.version} ({outcome.family}), on the holdout: {quality(outcome.metrics)}."
        )
    if outcome.metrics.get("accepted_share") == 0:
        lines.append("  Its holdout is too small or too hard to show the set precision: expect `review`.")
    lines += [f"  Report: {outcome.report}"] if outcome.report else []
    return "\n".join(lines)
