"""Errors that douane explains to its user instead of showing a traceback."""

import difflib
from collections.abc import Iterable


class DouaneError(Exception):
    """A failure whose message names the cause and the way out."""

    exit_code = 1


class InputError(DouaneError, ValueError):
    """A file, a setting or a command that the user can correct."""

    exit_code = 2


class IntegrityError(DouaneError):
    """Something stored is not what the ledger recorded."""


class UnavailableError(DouaneError):
    """A family cannot run here, for want of a package or of pretrained weights. The others go on."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the right ones."""
    names = list(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    shown = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
    return f"Choose from: {shown}." if names else "There is none to choose from."
