"""`demo`: the whole cycle on a synthetic sample."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ...components.progress import say
from .learning import run_cycle, summary
from .terminal import terminal

commands = Typer()

FAMILIES = ["linear", "wwv-forest", "hft-bert", "ensemble"]
BUDGET = "80s"


@commands.command()
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("douane-demo"),
    family: Annotated[list[str] | None, Option(help="A family to compete, in place of the demo's.")] = None,
) -> None:
    """Run the whole cycle on a synthetic sample, and say what to open."""
    from ...components.data.sample import write_sample, write_unlabelled
    from ...components.new_workspace import Request, create_workspace, refuse_taken
    from ...components.serving.predict import predict_file
    from ...components.workspace import Workspace

    refuse_taken(folder)
    first, *later = write_sample(folder / "sample")
    create_workspace(
        folder, Request(first, ["description"], [["hs_code"]], "hs", id=["declaration_id"], date="date")
    )
    workspace = Workspace(folder)

    say("\nA first batch of synthetic declarations arrives.")
    outcomes = run_cycle(workspace)
    say(summary(outcomes[0]))
    say("\nThree more arrive, one of them a broken export. This time the model families compete.")
    for batch in later:
        shutil.copy2(batch, workspace.inbox)
    outcomes += run_cycle(workspace, families=family or FAMILIES, budget=BUDGET)
    say(summary(outcomes[1]))

    questions, answers = folder / "sample" / "unlabelled.csv", folder / "answers.csv"
    write_unlabelled(questions)
    predict_file(workspace, "hs_code", questions, answers, precedents=1)
    where = shlex.quote(str(folder))
    terminal.show(
        {"workspace": str(workspace.root), "retrains": [outcome.model_dump() for outcome in outcomes]},
        f"""
The sample is synthetic, so its accuracy says nothing about real goods. To look around:
  {answers}: the champion's answers for 30 new declarations
  {folder / "quarantine"}: the broken export and its report
  douane -C {where} status
  cd {where} && mlflow ui""",
    )
