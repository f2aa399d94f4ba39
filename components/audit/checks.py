"""What verifying a workspace and verifying a bundle share. Nothing here trusts its input."""

import io
import json
import math
from dataclasses import dataclass, field

from ..errors import DouaneError, IntegrityError
from ..files import canonical
from .keys import is_signed
from .ledger import Entry, follow, public_keys
from .records import Key, Version

MOST_OUTCOMES = 5_000_000
MOST_OUTCOMES_BY_CLASSES = 10**10


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    origin: bool = False
    """Whether a key that the auditor brought has signed it."""
    keys: list[str] = field(default_factory=list)
    head: str | None = None

    @property
    def conclusion(self) -> str:
        if self.problems:
            return f"NOT VERIFIED: {len(self.problems)} difference{'s' * (len(self.problems) > 1)}."
        if self.origin:
            return "Verified: it is consistent, and was signed by the holder of your key."
        return (
            "Verified for consistency, and not for origin: anyone with a key could have made it. "
            "Add --key with a public key that you already hold."
        )


def check_ledger(findings: Findings, content: bytes, key: str | None, head: str | None) -> list[Entry]:
    """The entries up to the first that cannot be trusted."""
    entries: list[Entry] = []
    try:
        for entry, line in zip(follow(content), io.BytesIO(content), strict=False):
            # A repeated name would show a person one value, and a program the other.
            if canonical(json.loads(line)) != line.rstrip(b"\r\n"):
                raise IntegrityError(f"Entry {entry.number} of the ledger has been edited.")
            entries.append(entry)
    except DouaneError as error:
        findings.problems.append(str(error))

    signer, signers, forged = "", set(), []
    for entry in entries:
        named = entry.record.public_key if isinstance(entry.record, Key) else None
        signer = (named or "") if entry.number == 1 else signer
        if is_signed(signer, bytes.fromhex(entry.hash), entry.signature):
            signers.add(signer)
        else:
            forged.append(entry.number)
        signer = named or signer
    if forged:
        others = f", nor are {len(forged) - 1} later ones" if forged[1:] else ""
        findings.problems.append(
            f"Entry {forged[0]} of the ledger is not signed by the ledger's key{others}."
        )
    if key and key not in signers:
        findings.problems.append(f"The ledger is signed with another key than yours, {key}.")
    if head and not any(entry.hash == head for entry in entries):
        findings.problems.append(f"The ledger has been cut off or replaced: no entry has your hash, {head}.")
    findings.origin = key in signers and not findings.problems
    findings.keys, findings.head = public_keys(entries), entries[-1].hash if entries else None
    findings.checked.append(f"ledger entries: {len(entries):,}, with their chain and signatures")
    return entries[: forged[0] - 1] if forged else entries


def check_gate(findings: Findings, version: Version, gate: bytes, outcomes: bytes) -> None:
    """Decide again from the holdout's per-row outcomes."""
    import polars as pl

    from ..evaluation.gate import Conditions, Verdict, decide
    from ..settings import GateSettings
    from ..tasks import TASKS

    name = f"{version.model}@{version.version}"
    try:
        stored = json.loads(gate)
        conditions = Conditions.model_validate(stored["conditions"])
        claimed = Verdict.model_validate(stored["verdict"])
        settings = GateSettings.model_validate(version.settings["gate"])
        metric = TASKS[version.settings["task"]].metric
        if pl.scan_parquet(outcomes).select(pl.len()).collect().item() > MOST_OUTCOMES:
            raise ValueError("it has too many rows")
        rows = pl.read_parquet(outcomes)
        if rows.height * rows["top"].n_unique() > MOST_OUTCOMES_BY_CLASSES:
            raise ValueError("it has too many classes")
        verdict, accuracy = decide(rows, conditions), rows["challenger"].sum() / max(rows.height, 1)
    except (Exception, pl.exceptions.PanicException) as error:
        findings.problems.append(f"The gate's evidence for {name} cannot be read: {error}")
        return

    def figures(verdict: Verdict) -> list[tuple[float, float]]:
        return [(round(gain.difference, 6), round(gain.error, 6)) for gain in verdict.comparisons]

    if (verdict.decision, verdict.passed) != (version.decision, version.passed):
        findings.problems.append(
            f"The gate's verdict on {name} is recorded as {version.decision}, but its outcomes give "
            f"{verdict.decision}: {verdict.reason}"
        )
    elif (verdict.decision, figures(verdict)) != (claimed.decision, figures(claimed)):
        findings.problems.append(f"The gate's figures for {name} are not those that its outcomes give.")
    if conditions.settings != settings or conditions.metric != metric:
        findings.problems.append(f"The gate judged {name} by other settings than the ledger has for it.")
    if not math.isclose(accuracy, recorded := version.metrics.get("accuracy", 0), abs_tol=1e-5):
        findings.problems.append(f"The accuracy of {name} is recorded as {recorded}, but is {accuracy:.6f}.")
