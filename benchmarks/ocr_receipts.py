"""Real scans, through `init`, `retrain`, `predict` and `read`: SROIE's receipts, IIIT 5K and SVT.

python -m benchmarks.ocr_receipts [--budget 10m]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl
import tomlkit

from benchmarks.certificates import TEMPLATES
from benchmarks.receipts import READ, SROIE, error_rate, receipt_lines, receipts
from benchmarks.sets import DATA
from benchmarks.tools import Record, Workspace, report
from douane.components.documents.rules import correct
from douane.components.documents.templates import load_templates
from douane.components.features.recognition import pretrained_recogniser


def words(name: str) -> pl.DataFrame:
    labels = pl.read_csv(DATA / name / "labels.csv", infer_schema=False)
    return labels.select(image=f"{DATA / name}/" + pl.col("image"), text=pl.lit("text"), label="text")


def line_errors(workspace: Workspace, name: str, lines: pl.DataFrame, ignored: str) -> Record:
    folder = workspace.folder.with_name(name)
    folder.mkdir()
    for at, image in enumerate(lines["image"]):
        shutil.copy(image, folder / str(at))
    lines.select(image=pl.int_range(pl.len()), text="text").write_csv(folder / "lines.csv")
    trained = workspace.predict(folder / "lines.csv")["predicted"]
    pretrained = pretrained_recogniser()[0].read_files(lines).texts
    return {
        "Set": name,
        "rows": lines.height,
        "Wrong, pretrained": f"{error_rate(pretrained, lines['label'], ignored):.1%}",
        "Wrong, trained": f"{error_rate(trained, lines['label'], ignored):.1%}",
    }


def key_fields(workspace: Workspace) -> list[Record]:
    known, test = receipts("train"), receipts("test")
    templates = Path(shutil.copytree(TEMPLATES / "receipt", workspace.folder.with_name("templates")))
    lists = {"shop": known["company"], "address": known["address"]}
    graph = {sort: {"words": sorted(set(seen.drop_nulls())), "others": True} for sort, seen in lists.items()}
    (templates / "graph.toml").write_text(tomlkit.dumps(graph))
    scans = [SROIE / name for name in test["image"]]
    documents = workspace.run("read", *scans, "--templates", templates, "--out", templates / "read.json")

    records = []
    for name, entity in load_templates([templates])[-1].form.fields.items():
        found = [document["fields"].get(name, {}) for document in documents]
        printed = test[name].fill_null("")
        bare = printed.str.replace(r"^(RM|\$)", "")
        values = pl.Series([correct(entity, text).value or text for text in printed])
        records.append(
            {
                "Field": name,
                "Wrong without the graph": f"{error_rate([one.get('raw') for one in found], bare):.1%}",
                "Wrong with it": f"{error_rate([one.get('value') for one in found], values):.1%}",
            }
        )
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="10m")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = receipt_lines(receipts("train"), folder / "train")
        lines.with_columns(pl.col("image").str.extract(r"[^/]+$", 0)).write_csv(
            folder / "train" / "lines.csv"
        )
        workspace = Workspace(folder / "workspace", ["--from", str(folder / "train" / "lines.csv"), *READ])
        outcome = workspace.run("retrain", "--family", "certificate-ocr", "--budget", options.budget)
        print(f"{lines.height:,} lines in {workspace.seconds:.0f} s:", outcome, flush=True)
        tests = {
            "sroie": (receipt_lines(receipts("test"), folder / "test"), r"\s"),
            "iiit5k": (words("iiit5k"), "[^0-9A-Z]"),
            "svt": (words("svt"), "[^0-9A-Z]"),
        }
        report([line_errors(workspace, name, *test) for name, test in tests.items()], "ocr-lines")
        report(key_fields(workspace), "ocr-key-fields")


if __name__ == "__main__":
    main()
