"""Using the champion on a file: `predict`, `search`, `embed` and `evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .terminal import quality, terminal

commands = Typer()

File = Annotated[Path, Argument(metavar="FILE")]
Out = Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .xlsx, .parquet or .jsonl file.")]
Reviews = Annotated[Path | None, Option(metavar="FILE", help="A table with the reviews of its products.")]
Model = Annotated[str | None, Option(help="Needed where the workspace has several.")]


@commands.command()
def predict(
    file: File,
    out: Out,
    model: Model = None,
    precedents: Annotated[int, Option(min=0, max=10, help="Add this many similar labelled rows.")] = 0,
    reviews: Reviews = None,
) -> None:
    """Write every row of a file with the champion's answer beside it."""
    from ...components.serving.predict import predict_file

    workspace = terminal.workspace()
    tally = predict_file(workspace, workspace.model_name(model), file, out, precedents, reviews)
    unsure = tally.rows - tally.accepted
    text = f"{out}: {tally.rows:,} rows, {tally.accepted:,} accepted, {unsure:,} for review."
    if tally.unreadable:
        text += f" Of those, {tally.unreadable:,} could not be read: check their delimiters and quotes."
    terminal.show(asdict(tally), text)


@commands.command()
def search(
    file: File,
    catalogue: Annotated[Path, Option(metavar="FILE", help="The table to search in.")],
    out: Out,
    model: Model = None,
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="What to look for. Default: the model's left column.")
    ] = None,
    catalogue_text: Annotated[
        list[str] | None, Option(metavar="COL", help="Where to look. Default: the model's right column.")
    ] = None,
    top: Annotated[int, Option(min=1, max=100, help="How many matches to write for each row.")] = 10,
    candidates: Annotated[int, Option(min=1, max=1000, help="How many the champion judges.")] = 20,
    reviews: Reviews = None,
) -> None:
    """Write each row's best matches in a catalogue, or its most similar products."""
    from ...components.serving.catalogue import Question, search_catalogue

    workspace = terminal.workspace()
    question = Question(file, catalogue, top, candidates, text or (), catalogue_text or (), reviews)
    tally = search_catalogue(workspace, workspace.model_name(model), question, out)
    found = f"{tally.found:,} of {tally.rows:,} rows found something among {tally.catalogue_rows:,}"
    terminal.show(asdict(tally), f"{out}: {found}.")


@commands.command()
def embed(file: File, out: Out, model: Model = None, reviews: Reviews = None) -> None:
    """Write every row of a file with its product's vector beside it."""
    from ...components.serving.vectors import embed_file

    workspace = terminal.workspace()
    tally = embed_file(workspace, workspace.model_name(model), file, out, reviews)
    terminal.show(
        asdict(tally), f"{out}: {tally.rows:,} rows, {tally.empty:,} of them with nothing to embed."
    )


@commands.command()
def evaluate(file: File, model: Model = None, reviews: Reviews = None) -> None:
    """Score the champion on a labelled file."""
    from ...components.evaluation.evaluate import evaluate_file

    workspace = terminal.workspace()
    result = evaluate_file(workspace, workspace.model_name(model), file, reviews)
    lines = [
        f"{result['model']} version {result['version']}: {quality(result['metrics'])}.",
        f"  Goods that it trained on: {quality(result['seen'])}.",
        f"  Goods new to it: {quality(result['unseen'])}.",
    ]
    if (repeats := result["repeats"]).get("repeat_rows"):
        lines.append(
            f"  Goods that were declared before: {repeats['repeat_accuracy']:.1%} right as served, on "
            f"{repeats['repeat_rows']:,} rows. The code from last time: {repeats['last_time_accuracy']:.1%}."
        )
    if result["skipped_rows"]:
        lines.append(
            f"  {result['skipped_rows']:,} rows lack an input or a complete label, and were not scored."
        )
    if result["drifted"]:
        lines.append(
            f"  Drift in {', '.join(result['drifted'])}: these rows are unlike its holdout, "
            "so its promised precision may not hold for them."
        )
    terminal.show(result, "\n".join(lines))
