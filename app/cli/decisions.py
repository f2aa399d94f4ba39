"""What waits for a person, and what they decide: `status`, `approve`, `reject` and `rollback`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from ...components.faults import described
from ...components.progress import say
from .terminal import quality, terminal

if TYPE_CHECKING:
    from ...components.audit.records import Ruling
    from ...components.workspace import Workspace

commands = Typer()

Model = Annotated[str, Argument(metavar="MODEL")]
Reason = Annotated[str, Option(help="Why. It goes into the ledger.")]
Batches = Annotated[list[str] | None, Option("--batch", help="A held batch, by its id or its file's name.")]
EveryBatch = Annotated[bool, Option("--all", help="Every batch that is held for the model.")]
BATCHES_SHOWN = 10


@commands.command()
def status() -> None:
    """Show each model's champion, what is held, and the batches."""
    from ...components.audit.status import status as read_status

    state = read_status(terminal.workspace())
    lines = [line for model in state["models"] for line in _model_lines(model)]
    batches = state["batches"]
    lines.append(
        f"Batches: {len(batches)}" + (f", the last {BATCHES_SHOWN}" if len(batches) > BATCHES_SHOWN else "")
    )
    for batch in batches[-BATCHES_SHOWN:]:
        lines.append(f"  {batch['batch']}  {batch['status']:<11} {batch['rows']:>9,} rows  {batch['file']}")
        lines += [f"    {batch['reason']}"] if batch["reason"] else []
    terminal.show(state, "\n".join(lines))


def _model_lines(model: dict[str, Any]) -> list[str]:
    champion = f"version {model['champion']} ({model['family']}), {quality(model['metrics'])}"
    lines = [f"{model['model']}: {champion if model['champion'] else 'no champion yet'}"]
    if service := model["in_service"]:
        lines.append(
            f"  In service, {service['precision']:.1%} of accepted answers are right (likely between "
            f"{service['low']:.1%} and {service['high']:.1%}; {service['checks']:,.0f} were checked)."
        )
    for held in model["held"]:
        what = (
            f"version {held['version']}" if "version" in held else f"batch {held['batch']} ({held['file']})"
        )
        lines.append(f"  Held: {what}. {held['reason']}")
        lines += [f"    See {held['report']}"] if held.get("report") else []
    if model["held"]:
        lines.append(f"  Decide with `douane approve {model['model']} --reason TEXT`, or `reject`.")
    return lines


@commands.command()
def approve(model: Model, reason: Reason, batch: Batches = None, every_batch: EveryBatch = False) -> None:
    """Promote the held version, or let held batches into the next retrain."""
    _rule("approve", model, reason, batch or [], every_batch)


@commands.command()
def reject(model: Model, reason: Reason, batch: Batches = None, every_batch: EveryBatch = False) -> None:
    """Turn down the held version, or keep held batches out."""
    _rule("reject", model, reason, batch or [], every_batch)


def _rule(
    action: Literal["approve", "reject"], model: str, reason: str, batches: list[str], every: bool
) -> None:
    from ...components.audit.rulings import rule

    workspace = terminal.workspace()
    ruling = rule(workspace, action, workspace.model_name(model), reason, batches, every)
    if ruling.version:
        text = f"Version {ruling.version} is {'now the champion' if action == 'approve' else 'rejected'}."
    elif action == "approve":
        text = f"The next retrain learns from: {', '.join(ruling.batches)}."
    else:
        text = f"Kept out: {', '.join(ruling.batches)}."
    _announce(workspace, ruling, text)


@commands.command()
def rollback(model: Model, reason: Reason) -> None:
    """Return to the champion before, at once, and hold the batches behind the bad one."""
    from ...components.audit.rulings import roll_back

    workspace = terminal.workspace()
    ruling = roll_back(workspace, workspace.model_name(model), reason)
    held = (
        f"Held: {', '.join(ruling.batches)}." if ruling.batches else "The next promotion will need approval."
    )
    _announce(workspace, ruling, f"Version {ruling.version} is the champion again. {held}")


def _announce(workspace: Workspace, ruling: Ruling, text: str) -> None:
    terminal.show(ruling.model_dump(exclude={"kind"}), text)
    show_in_views(workspace)


def show_in_views(workspace: Workspace) -> None:
    from ...components.cycle.views import update_views

    try:
        update_views(workspace)
    except Exception as error:
        # The ledger has it, and `predict` and `serve` follow the ledger.
        say(
            f"That is in force, but MLflow, git or the remote lags until the next retrain. {described(error)}"
        )
