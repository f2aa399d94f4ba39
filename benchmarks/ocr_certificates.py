"""`douane read` on synthetic certificates, before and after training, beside RapidOCR alone.

python -m benchmarks.ocr_certificates [--part test|validation] [--pages N] [--train-pages N] [--skip-peer]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import polars as pl

from benchmarks.certificates import TEMPLATES, Certificate, certificate, save
from benchmarks.tools import Record, Stopwatch, Workspace, report
from douane.components.documents.lines import find_regions, without_form

KINDS = ("code", "text", "number")
FIRST_PAGE = 160
"""Earlier test pages have served to find faults, and so are not scored."""


class Answer(NamedTuple):
    kind: str
    right: bool
    valid: bool | None = None


def same(one: str | None, other: str | None) -> bool:
    return "".join((one or "").upper().split()) == "".join((other or "").upper().split())


def train(folder: Path, pages: int) -> Workspace:
    """On the lines that douane itself cuts from the training certificates."""
    rows = []
    for number in range(pages):
        made = certificate("train", number)
        fields = [made.template.form.fields[name] for name in made.printed]
        regions = find_regions(without_form(made.aligned()), [field.box for field in fields])
        for field, region, texts in zip(fields, regions, made.printed.values(), strict=True):
            for line, text in (
                zip(region.lines, texts, strict=False) if len(texts) == len(region.lines) else ()
            ):
                rows.append(
                    {
                        "crop": save(line.image, folder / f"{len(rows)}.png").name,
                        "kind": field.kind,
                        "text": text,
                    }
                )
    pl.DataFrame(rows).write_csv(folder / "lines.csv")
    options = ["--task", "read", "--image", "crop", "--kind", "kind", "--label", "text"]
    workspace = Workspace(folder / "workspace", ["--from", str(folder / "lines.csv"), *options])
    print(f"{len(rows):,} lines:", workspace.run("retrain", "--family", "certificate-ocr"), workspace.seconds)
    return workspace


def douane(name: str, workspace: Workspace, made: dict[Path, Certificate]) -> list[Record]:
    documents = workspace.run(
        "read", *made, "--templates", TEMPLATES, "--out", next(iter(made)).with_name("out.json")
    )
    raw, corrected, invented = [], [], 0
    for document, truth in zip(documents, made.values(), strict=True):
        for field, entity in truth.template.form.fields.items():
            found = document["fields"].get(field, {"raw": "", "value": None, "status": document["status"]})
            valid = found["status"] == "Valid"
            if field not in truth.values:
                invented += valid
                continue
            raw.append(Answer(entity.kind, same(found["raw"], "".join(truth.printed[field]))))
            corrected.append(Answer(entity.kind, same(found["value"], truth.values[field]), valid))
            if not (valid and corrected[-1].right):
                print(
                    Path(document["file"]).stem,
                    field,
                    truth.printed[field],
                    json.dumps(found),
                    file=sys.stderr,
                )
    seconds = workspace.seconds / len(made)
    return [record(f"{name}, without the graph", raw, seconds), record(name, corrected, seconds, invented)]


def rapidocr(made: dict[Path, Certificate]) -> Record:
    """Its pieces of text are dealt to the fields by the scan's true position, which favours it."""
    from rapidocr import RapidOCR

    engine, answers, seconds = RapidOCR(params={"Global.log_level": "error"}), [], 0.0
    for path, truth in made.items():
        with Stopwatch() as watch:
            found = engine(str(path))
        seconds += watch.seconds
        centres = cv2.perspectiveTransform(found.boxes.mean(axis=1)[None], np.linalg.inv(truth.to_scan))[0]
        for field, lines in truth.printed.items():
            entity = truth.template.form.fields[field]
            inside = ((centres >= entity.box[:2]) & (centres <= entity.box[2:])).all(axis=1)
            answers.append(Answer(entity.kind, same("".join(np.array(found.txts)[inside]), "".join(lines))))
    return record("RapidOCR alone", answers, seconds / len(made))


def record(name: str, answers: list[Answer], seconds: float, invented: int = 0) -> Record:
    """`invented` counts the empty fields that were given a `Valid` value."""
    errors = {kind: [not one.right for one in answers if one.kind == kind] for kind in KINDS}
    valid = [one.right for one in answers if one.valid]
    return {
        "Reader": name,
        **{f"{kind} ({len(wrong):,})": f"{np.mean(wrong):.1%}" for kind, wrong in errors.items()},
        "Valid": f"{len(valid) / len(answers):.1%}" if valid else None,
        "Wrong among them": f"{len(valid) - sum(valid) + invented} of {len(valid) + invented:,}"
        if valid
        else None,
        "Seconds a page": round(seconds, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["test", "validation"], default="test")
    parser.add_argument("--pages", type=int, default=80)
    parser.add_argument("--train-pages", type=int, default=80, help="0 leaves the trained reader out")
    parser.add_argument("--skip-peer", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, numbers = Path(name), range(FIRST_PAGE, FIRST_PAGE + options.pages)
        pages = (certificate(options.part, number) for number in numbers)
        made = {save(page.scan, folder / "scans" / f"{at}.png"): page for at, page in enumerate(pages)}
        records = douane("douane, pretrained", Workspace(Path()), made)
        if options.train_pages:
            records += douane("douane, trained", train(folder, options.train_pages), made)
        records += [] if options.skip_peer else [rapidocr(made)]
    report(records, f"ocr-certificates-{options.part}")


if __name__ == "__main__":
    main()
