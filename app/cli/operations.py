"""Running unattended, and outliving a machine: `up`, `backup` and `recover`."""

from typing import Annotated

from typer import Argument, Option, Typer

from ...components.errors import InputError
from ...components.faults import described, explained
from ...components.progress import say
from .terminal import terminal

commands = Typer()


@commands.command()
def up(
    prefect_port: Annotated[
        int | None, Option(min=0, max=65535, help="Default: 4200, if it is free.")
    ] = None,
    mlflow_port: Annotated[int | None, Option(min=0, max=65535, help="Default: 5000, if it is free.")] = None,
) -> None:
    """Retrain when files arrive and on the schedule, until stopped. Starts Prefect and MLflow too."""
    from ...components.cycle.plan import check_settings
    from ...flows import up as unattended

    workspace = terminal.workspace()
    for name in workspace.settings.models:
        check_settings(workspace, name)
    settings = workspace.settings.operations

    def ready(addresses: dict[str, str], password_file: str | None) -> None:
        inboxes = [str(workspace.inbox), *filter(None, [settings.inbox])]
        lines = [f"Prefect   {addresses['prefect']}", f"MLflow    {addresses['mlflow']}"]
        if password_file:
            lines.append(f"Sign in   as {unattended.USER}, with the password in {password_file}")
            lines.append(f"          (Prefect takes both in one field, as {unattended.USER}:PASSWORD)")
        lines.append(f"Inbox     {', '.join(inboxes)}")
        lines += [f"Schedule  {settings.schedule} ({settings.timezone})"] if settings.schedule else []
        terminal.show(addresses | {"password_file": password_file, "inboxes": inboxes}, "\n".join(lines))
        terminal.output.flush()

    unattended.up(workspace, {"prefect": prefect_port, "mlflow": mlflow_port}, ready)
    say("Stopped.")


@commands.command()
@explained
def backup() -> None:
    """Bring the remote up to date. Every retrain and decision does that too."""
    from ...components.operations.backup import back_up

    workspace = terminal.workspace()
    if not (remote := workspace.settings.operations.remote):
        raise InputError(
            'There is no remote. In douane.toml, under [operations], set remote = "s3://bucket/name".'
        )
    entries = manifest.entries if (manifest := back_up(workspace)) else 0
    terminal.show(
        {"remote": remote, "entries": entries},
        f"{remote} holds the workspace up to ledger entry {entries}.\n"
        f"The signing key is not sent. Keep a copy of {workspace.ledger.keys}, or of DOUANE_SIGNING_KEY.",
    )


@commands.command()
@explained
def recover(remote: Annotated[str, Argument(help="The lost workspace's `remote`.")]) -> None:
    """Make a lost workspace again, in the new folder that -C names, and verify all of it."""
    from ...components.cycle.views import update_views
    from ...components.operations import recovery

    signed = recovery.trusted_key() is not None
    workspace = recovery.recover(terminal.root, remote)
    history = workspace.history()
    counts = {
        "entries": len(history.entries),
        "batches": len(history.batches),
        "versions": len(history.versions),
    }
    terminal.show(
        {"workspace": str(workspace.root), "head": history.entries[-1].hash, "origin": signed, **counts},
        "Recovered and verified: " + ", ".join(f"{count:,} {what}" for what, count in counts.items()) + ".",
    )
    if not signed:
        say(
            "Without DOUANE_SIGNING_KEY, nothing shows who made this backup, and nothing new can be recorded."
        )
    try:
        update_views(workspace)
    except Exception as error:
        say(f"MLflow or git does not show it yet; the next retrain will see to that. {described(error)}")
