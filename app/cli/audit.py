"""`audit`: the auditor's questions, and the commands that withdraw or delete."""

from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer, confirm, prompt

from ...components.errors import DouaneError, InputError
from ...components.progress import say
from .decisions import show_in_views
from .terminal import terminal

commands = Typer()
audit = Typer(no_args_is_help=True, help="Trace, prove, recall and erase.", rich_markup_mode=None)
commands.add_typer(audit, name="audit")

VersionName = Annotated[str, Argument(metavar="MODEL[@VERSION|@DATE]")]
Reason = Annotated[str, Option(help="Why. It goes into the ledger, and stays there.")]
Yes = Annotated[bool, Option("--yes", help="Do it without asking.")]
ROW = "BATCH:ROW"
ONLY_SHOWN = "Nothing was changed. To go ahead, add --yes"


@audit.command()
def lineage(
    subject: Annotated[
        str | None, Argument(help="MODEL, MODEL@VERSION, MODEL@DATE, a prediction's id or a declaration's.")
    ] = None,
    id: Annotated[str | None, Option(help="A declaration's id, if it looks like one of the others.")] = None,
    row: Annotated[str | None, Option(metavar=ROW, help="A row of a delivered file.")] = None,
    graph: Annotated[Path | None, Option(metavar="FILE", help="Also draw it, as .svg or .html.")] = None,
    rows: Annotated[
        Path | None, Option(metavar="FILE", help="Also list the rows behind the version.")
    ] = None,
) -> None:
    """Show where a version or an answer came from, or which versions learned from a row."""
    from ...components.audit import lineage as tracing
    from ...components.audit.outline import outline

    if sum(map(bool, (subject, id, row))) > 1:
        raise InputError("Name one thing to trace: a subject, --id or --row.")
    workspace = terminal.workspace()
    history = workspace.history()
    if id or row:
        found = (tracing.of_declaration if id else tracing.of_row)(workspace, history, id or row or "")
    else:
        found = tracing.trace(workspace, history, subject or workspace.model_name(None))
    if rows:
        from ...components.audit.sightings import learned_rows
        from ...components.data.writing import write_tables

        if "version" not in found:
            raise InputError("--rows lists the rows behind one version. Name a version or a prediction.")
        version = history.models[found["model"]].versions[found["version"]]
        write_tables([learned_rows(workspace, history, version)], rows)
    tree = outline(found)
    if graph:
        from ...components.audit.drawing import draw

        draw(tree, graph)
    terminal.show(found, "\n".join(tree.lines()))


@audit.command()
def export(
    name: VersionName,
    out: Annotated[Path, Option(metavar="ZIP")],
    with_data: Annotated[bool, Option("--with-data", help="Include the delivered files and photos.")] = False,
) -> None:
    """Write a signed bundle that proves a version to someone who has none of our servers."""
    from ...components.audit import bundle
    from ...components.audit.lineage import find_version

    workspace = terminal.workspace()
    history = workspace.history()
    made = bundle.export(workspace, history, find_version(workspace, history, name), out, with_data)
    declarations = "with declarations" if with_data else "without declarations"
    terminal.show(
        made,
        f"Wrote {made['model']}@{made['version']} to {out}, {declarations}.\n"
        f"Give the auditor its public key by another way: {made['key']}",
    )


@audit.command()
def verify(
    bundle: Annotated[Path | None, Argument(metavar="[ZIP]", help="Default: the workspace.")] = None,
    key: Annotated[str | None, Option(help="A public key that you already hold, or its file.")] = None,
    head: Annotated[str | None, Option(metavar="HASH", help="The ledger's head at an earlier audit.")] = None,
) -> None:
    """Check a bundle or the workspace, and name whatever differs. Exits 1 if anything does."""
    from ...components.audit.keys import read_public_key
    from ...components.audit.unbundle import verify_bundle
    from ...components.audit.verify import verify_workspace

    key = None if key is None else read_public_key(key)
    found = verify_bundle(bundle, key, head) if bundle else verify_workspace(terminal.workspace(), key, head)
    lines = [
        *(f"Checked {what}" for what in found.checked),
        *(f"Note: {note}" for note in found.notes),
        *([f"Signing key: {found.keys[-1]}", f"Ledger head: {found.head}"] if found.keys else []),
        *(f"DIFFERS: {' '.join(problem.split())}" for problem in found.problems),
        found.conclusion,
    ]
    terminal.show(
        {"ok": not found.problems, "conclusion": found.conclusion, **asdict(found)}, "\n".join(lines)
    )
    if found.problems:
        raise Exit(1)


@audit.command()
def reproduce(name: VersionName) -> None:
    """Train a version again from its record, and compare. Exits 1 if it does not agree."""
    from ...components.audit import reproduce as reproducing
    from ...components.audit.lineage import find_version

    workspace = terminal.workspace()
    history = workspace.history()
    result = reproducing.reproduce(workspace, history, find_version(workspace, history, name))
    figures = (
        f"the same answer on {result['agreement']:.1%}, accuracy {100 * result['accuracy_gap']:+.1f} points"
    )
    lines = [
        f"{result['model']}@{result['version']} is {'' if result['reproduced'] else 'NOT '}reproduced.",
        f"  On {result['rows']:,} rows: {'identical' if result['identical'] else figures}.",
        f"  Required: the same training rows, and {result['tolerance']}.",
        *(f"  {difference}" for difference in result["differences"]),
    ]
    terminal.show(result, "\n".join(lines))
    if not result["reproduced"]:
        raise Exit(1)


def is_confirmed(yes: bool, preview: str, question: str) -> bool:
    if yes or not (sys.stdin and sys.stdin.isatty()):
        return yes
    say(preview)
    return confirm(question, err=True)


def asked(reason: str, yes: bool) -> str:
    return reason if reason or yes else str(prompt("Why", err=True))


@audit.command()
def recall(
    batch: Annotated[str, Argument(metavar="BATCH", help="Its id, or its file's name.")],
    reason: Reason = "",
    out: Annotated[Path | None, Option(metavar="FILE", help="List the affected answers.")] = None,
    yes: Yes = False,
) -> None:
    """List what learned from a batch. On confirmation, withdraw it and retrain without it."""
    from ...components.audit import recall as recalling
    from .learning import run_cycle, summary

    workspace = terminal.workspace()
    found = recalling.affected(workspace, batch)
    confirmed = is_confirmed(yes, _recalled(found), "Withdraw it, and retrain without it?")
    outcomes, ending = [], [f"{ONLY_SHOWN} and --reason TEXT."]
    if confirmed:
        recalling.withdraw(workspace, found["batch"], asked(reason, yes))
        try:
            outcomes = run_cycle(workspace)
        except DouaneError as error:
            say(f"The batch is withdrawn, but the retrain failed. {error}")
        # Answers that were given during the retrain count too.
        found = recalling.affected(workspace, found["batch"])
        ending = ["It is withdrawn.", *map(summary, outcomes)]
        ending += [
            f"{version['model']}@{version['version']} still answers: it has no successor yet."
            for version in found["versions"]
            if version["champion"]
        ]
    if out:
        recalling.write_answers(workspace, found["versions"], out)
    document = found | {"retrained": [outcome.model_dump() for outcome in outcomes]}
    terminal.show(document, "\n".join([_recalled(found), *ending]))
    if confirmed and not outcomes:
        raise Exit(1)


def _recalled(found: dict[str, Any]) -> str:
    lines = [f"Batch {found['batch']} ({found['file']}) taught{':' if found['versions'] else ' no version.'}"]
    lines += [
        f"  {version['model']}@{version['version']} ({version['family']}"
        f"{', the champion' * version['champion']}), from {' and '.join(version['through'])}: "
        f"{version['predictions']:,} logged answers"
        for version in found["versions"]
    ]
    return "\n".join(lines)


@audit.command()
def erase(
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Declarations' ids.")] = None,
    row: Annotated[list[str] | None, Option(metavar=ROW, help="A row of a file. It may repeat.")] = None,
    reason: Reason = "",
    yes: Yes = False,
) -> None:
    """Remove some rows' content for good, wherever it is stored, and leave a signed mark."""
    from ...components.audit import erasure
    from ...components.audit.whereabouts import Whereabouts

    workspace = terminal.workspace()
    if not (ids or row):
        if not erasure.unfinished(workspace):
            raise InputError(f"Name the rows to erase: by their ids, or with --row {ROW}.")
        if erased := is_confirmed(yes, "An erasure was interrupted.", "Finish it?"):
            erasure.finish(workspace)
        found, text = {}, "The erasure is finished." if erased else f"{ONLY_SHOWN}."
    else:
        found = {} if yes else Whereabouts(workspace, ids or [], row or []).summary()
        if erased := yes or is_confirmed(yes, _located(found), "Erase them? It cannot be undone."):
            found = erasure.erase(workspace, ids or [], row or [], asked(reason, yes))
        done = (
            "Erased. The next retrain learns without them." if erased else f"{ONLY_SHOWN} and --reason TEXT."
        )
        text = f"{_located(found)}\n{done}" if found["files"] else "They are erased already."
    terminal.show(found | {"erased": erased}, text)
    if erased:
        show_in_views(workspace)


def _located(found: dict[str, Any]) -> str:
    from ...components.audit.outline import spans

    lines = [
        f"{file['file']}: "
        + ("the whole file, which is no table" if file["whole"] else f"row {spans(file['rows'])}")
        for file in found["files"]
    ]
    lines.append("A file keeps its other rows and their numbers, but not its layout, titles or other sheets.")
    return "\n".join([*lines, f"Learned by: {', '.join(found['versions']) or 'no version'}"])


@audit.command()
def seal() -> None:
    """Seal the answers so far into the ledger. A retrain does so too."""
    from ...components.audit import seals
    from ...components.operations.backup import back_up

    workspace = terminal.workspace()
    made = seals.seal(workspace)
    text = f"Sealed the answers of {', '.join(it.day for it in made)}." if made else "Every answer is sealed."
    terminal.show([it.model_dump(exclude={"kind"}) for it in made], text)
    back_up(workspace)


@audit.command()
def expire(
    years: Annotated[int, Option(min=1, help="How long answers are kept.")] = 10, yes: Yes = False
) -> None:
    """Delete the days of the prediction log that are past keeping. Nothing else deletes from it."""
    from ...components.audit import seals
    from ...components.audit.rulings import who

    workspace = terminal.workspace()
    first, days = seals.older_than(workspace, years)
    text = f"{len(days):,} logged days lie before {first}."
    if deleted := bool(days) and is_confirmed(yes, text, "Delete them?"):
        seals.expire(workspace, years, who())
    ending = " They are deleted." if deleted else f" {ONLY_SHOWN}." if days else ""
    terminal.show({"before": first, "days": days, "deleted": deleted}, text + ending)
    if deleted:
        show_in_views(workspace)


@audit.command()
def key(
    rotate: Annotated[bool, Option("--rotate", help="Hand over to a new key, and destroy the old.")] = False,
    yes: Yes = False,
) -> None:
    """Print the ledger's public key, to give to auditors."""
    from ...components.audit.ledger import public_keys

    workspace = terminal.workspace()
    if not workspace.ledger.read():
        raise InputError("The ledger has no key until its first entry. Run `douane retrain`.")
    if rotated := rotate and is_confirmed(yes, "Auditors' keys will still verify.", "Rotate the key?"):
        file = workspace.ledger.rotate_key()
        say(f"The new private key is {file}. Back it up, and renew DOUANE_SIGNING_KEY wherever it is set.")
    elif rotate:
        say(f"{ONLY_SHOWN}.")
    *retired, current = public_keys(workspace.ledger.read())
    terminal.show({"key": current, "retired": retired, "rotated": rotated}, current)
    if rotated:
        show_in_views(workspace)
