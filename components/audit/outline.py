"""A lineage for people: a tree of short lines, which the terminal prints and a page draws."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from .lineage import Document

SHOWN = 12
"""Of a long list, the last so many."""
MAIN_PACKAGES = ["polars", "numpy", "numba", "scikit-learn", "torch", "transformers", "optuna"]
HOW = {"trained": "Trained on by", "inherited": "Inherited from a parent by", "holdout": "In the holdout of"}


@dataclass(frozen=True)
class Node:
    text: str
    below: Sequence[Node] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        yield " ".join(self.text.split())
        for node in self.below:
            first, rest = ("└── ", "    ") if node is self.below[-1] else ("├── ", "│   ")
            yield from ((rest if at else first) + line for at, line in enumerate(node.lines()))


def outline(lineage: Document) -> Node:
    if "prediction" in lineage:
        declared = [_declaration(lineage["declaration"])] if lineage["declaration"] else []
        answer = _answer(lineage["prediction"])
        return Node(answer.text, [*answer.below, *declared, _version(lineage)])
    if "predictions" in lineage:
        declared_ = _declaration(lineage["declaration"])
        answers = _last([_answer(answer) for answer in lineage["predictions"]])
        return Node(declared_.text, [*declared_.below, *answers, *map(_version, lineage["answered_by"])])
    return _version(lineage)


def spans(numbers: Sequence[int]) -> str:
    """1, 2, 3 and 7 as `1-3, 7`."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _last(nodes: list[Node]) -> list[Node]:
    hidden = len(nodes) - SHOWN
    return [Node(f"{hidden:,} more, which --json lists"), *nodes[hidden:]] if hidden > 1 else nodes


def _pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def _answer(answer: Document) -> Node:
    given = f"{answer['predicted']}, {answer['status']}, confidence {answer['confidence']}"
    sealed = f"Sealed in ledger entry {answer['sealed_in']}" if answer["sealed_in"] else "Not sealed yet"
    return Node(
        f"Answer {answer['prediction_id']}",
        [Node(given), Node(f"Given {answer['at']} by {answer['model']}@{answer['version']}"), Node(sealed)],
    )


def _declaration(declared: Document) -> Node:
    below = _last([Node(f"Delivered in {row['original']}, row {row['row']}") for row in declared["rows"]])
    numbers: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for use in declared["versions"]:
        numbers[use["how"], use["model"]].add(use["version"])
    below += [Node(f"{HOW[how]} {model}@{spans(sorted(found))}") for (how, model), found in numbers.items()]
    for erasure in declared["erased"]:
        below.append(Node(f"Erased by {erasure['who']}: {erasure['reason']}"))
        below.append(Node(f"Before that, learned by: {', '.join(erasure['versions']) or 'no version'}"))
    if not declared["erased"] and all(how == "holdout" for how, _ in numbers):
        below.append(Node("No version was trained on it"))
    return Node(f"Declaration {declared['id'] or 'without an id'}", below)


def _version(version: Document) -> Node:
    gate, snapshot, packages = version["gate"], version["snapshot"], version["packages"]
    service = [
        Node(f"Champion from {span['from']} until {span['until'] or 'now'}") for span in version["in_service"]
    ]
    figures = {
        name: f"{version['metrics'][name]:g}" for name in ("accuracy", "rows") if name in version["metrics"]
    }
    main = {name: packages[name] for name in MAIN_PACKAGES if name in packages}
    parents = [Node(f"{version['model']}@{p['version']} ({p['family']})") for p in version["parents"][::-1]]
    return Node(
        f"{version['model']}@{version['version']} ({version['family']})",
        [
            *[Node("TAINTED: it learned from a batch that has been withdrawn")] * version["tainted"],
            Node(
                f"Recorded {version['trained_at']}",
                [
                    Node(f"Ledger entry {version['entry']['number']}"),
                    Node(f"Model SHA-256 {version['model_sha256']}"),
                    *(service or [Node("Never in service")]),
                ],
            ),
            Node(f"Gate: {gate['decision']}", [Node(gate["reason"]), Node(f"Holdout: {_pairs(figures)}")]),
            Node("People", _last([*map(_decision, version["decisions"])]) or [Node("Nobody had to decide")]),
            Node(
                "Training",
                [
                    Node(f"Prefect run {version['prefect_run']}"),
                    Node(f"MLflow run {version['mlflow_run']}"),
                    Node(f"Seed {version['seed']}"),
                    *(_family(name, family) for name, family in version["families"].items()),
                ],
            ),
            Node(
                "Code",
                [
                    Node(f"douane {version['code']['version']}, SHA-256 {version['code']['sha256']}"),
                    Node(f"Python {version['python']} on {version['platform']}"),
                    Node(f"{len(packages)} packages: {_pairs(main)}, ..."),
                ],
            ),
            *([Node("Started from the weights of", _last(parents))] if parents else []),
            Node(f"Snapshot at ledger entry {snapshot['as_of']}", _last([*map(_batch, snapshot["batches"])])),
        ],
    )


def _decision(ruling: Document) -> Node:
    what = f"version {ruling['version']}" if ruling["version"] else ", ".join(ruling["batches"])
    action = "rollback to" if ruling["action"] == "rollback" else ruling["action"]
    return Node(f"{ruling['at']} {ruling['who']}: {action} {what}: {ruling['reason']}")


def _family(name: str, family: Document) -> Node:
    below = [Node(f"Optuna study {family['study']}"), Node(f"Settings: {_pairs(family['settings'])}")]
    below += [Node(f"Steps: {_pairs(family['steps'])}")] if family["steps"] else []
    below += [
        Node(f"Pretrained {source}, SHA-256 {sha256}") for source, sha256 in family["pretrained"].items()
    ]
    return Node(name, below)


def _batch(batch: Document) -> Node:
    checks, gone = batch["validation"]["checks"], batch["withdrawn"]
    passed = f"{sum(check['success'] for check in checks)} of {len(checks)} checks passed"
    return Node(
        f"{batch['file']}, {batch['received_at']}",
        [
            Node(batch["original"]),
            Node(f"SHA-256 {batch['sha256']}"),
            Node(f"{batch['rows']:,} rows, {batch['rejected_rows']:,} set aside; {passed}"),
            *[Node("Some rows have been erased")] * (batch["stored_sha256"] != batch["sha256"]),
            *([Node(f"WITHDRAWN by {gone['who']}: {gone['reason']}")] if gone else []),
        ],
    )
