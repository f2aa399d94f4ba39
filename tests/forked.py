"""`douane` in a process of its own that may be killed, forked from one that has imported the stack.

A fresh process would spend ten seconds on imports. Call it after this process's first retrain: the children
share its Prefect API, whose address is read once, as the stack is imported.
"""

import multiprocessing
import os
import pkgutil
import signal

from douane.app.cli import main

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "douane.app.cli",
        "douane.flows.retrain",
        "douane.components.families.linear",
        "dvc.repo",
        "great_expectations",
        "mlflow.store.tracking.sqlalchemy_store",
        "scipy.optimize",
    ]
)


def exit_code(site, *arguments, killed_after=None):
    """With `killed_after`, a function's dotted name, the process is killed for real as that returns."""
    arguments = ["-C", str(site.root), *arguments]
    process = PROCESSES.Process(target=_run, args=(arguments, killed_after))
    process.start()
    process.join()
    return process.exitcode


def _run(arguments, killed_after):
    if killed_after:
        owner, name = killed_after.rsplit(".", 1)
        original = getattr(owner := pkgutil.resolve_name(owner), name)

        def die_after(*arguments, **options):
            original(*arguments, **options)
            os.kill(os.getpid(), signal.SIGKILL)

        setattr(owner, name, die_after)
    main(arguments)
