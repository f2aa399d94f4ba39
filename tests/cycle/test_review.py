"""The review loop: echoes, workbooks, and the goods that a person has settled."""

import openpyxl
import polars as pl
import pytest

from douane.components.cycle.plan import Plan
from douane.components.data import split
from tests.site import declarations

TEA, COFFEE, SHOES = "090210", "090121", "640399"


def origins(site, rows):
    """Where some delivered rows stand: each one's origin, and the part of the dataset that has it."""
    partition = Plan(site.workspace, "code").partition
    sides = pl.concat(
        [
            partition.training.with_columns(side=pl.lit("training")),
            partition.holdout.with_columns(side=pl.lit("holdout")),
        ]
    )
    return set(sides.filter(pl.col("id").is_in(rows["id"].implode())).select("origin", "side").rows())


def test_an_echo_neither_trains_nor_scores_and_an_overruling_only_trains(trained):
    new = declarations(900, seed=1)
    echoed, overruled, known, unasked = new[:300], new[300:330], new[330:600], new[600:]
    trained.predict(pl.concat([echoed, overruled]).drop("code"))
    trained.predict(known)
    swapped = overruled.with_columns(pl.col("code").replace_strict({TEA: COFFEE}, default=TEA))
    trained.deliver(pl.concat([echoed, swapped, known, unasked]), "monday.csv")

    trained.retrain()

    assert origins(trained, echoed) == set()
    assert origins(trained, overruled) == {("overruled", "training")}
    assert (
        origins(trained, known) == origins(trained, unasked) == {("filed", "training"), ("filed", "holdout")}
    )
    screening = list(trained.workspace.history().models["code"].screenings.values())[-1]
    assert (screening.new_rows, screening.metrics["echoes"], screening.metrics["rows"]) == (600, 300, 570)

    # An answer that came after a label did not suggest it, however often the row is exported again.
    trained.predict(unasked.drop("code"))
    trained.deliver(pl.concat([unasked, known]), "tuesday.csv")
    assert trained.retrain()["decision"] == "unchanged"


@pytest.mark.parametrize(
    "setting", ["blind_labels = true", 'confirmed = {column = "by", values = ["officer"]}']
)
def test_labels_that_a_person_gave_count_although_they_agree(trained, setting):
    trained.configure("[data]\n", f"[data]\n{setting}\n")
    new = declarations(200, seed=1).with_columns(by=pl.lit("Officer"))
    trained.predict(new.drop("code"))
    trained.deliver(new, "monday.csv")

    assert trained.retrain()["version"] == 2
    assert {side for _, side in origins(trained, new)} == {"training", "holdout"}


def corrected(site, path, decide, name):
    """Go through a workbook as an officer would. `decide` gives a row's code, or None to pass over it."""
    book = openpyxl.load_workbook(path)
    header, *lines = book.active.iter_rows()
    for line in lines:
        cells = dict(zip([cell.value for cell in header], line, strict=True))
        if (code := decide(cells["id"].value)) == cells["code"].value:
            cells["checked"].value = "x"
        elif code:
            cells["code"].value = int(code)
    book.save(site.files / name)
    [receipt] = site("ingest", site.files / name)
    assert receipt["status"] == "accepted"


def test_a_workbook_lists_the_most_useful_goods_first_and_its_sample_gives_the_precision(trained):
    odd = pl.DataFrame(
        {"id": list("abcd"), "text": ["qqq www", "zzz yyy", "ZZZ  yyy", "zzz yyy"], "code": SHOES}
    )
    usual = declarations(220, seed=1)
    accepted = usual.filter(trained.predict(usual.select("text"))["status"] == "accepted")
    rows = pl.concat([accepted.head(200), odd])
    out = trained.files / "review.xlsx"

    tally = trained("review", trained.file(rows.drop("code")), "--out", out, "--sample", 20)

    sheet = pl.read_excel(out, infer_schema_length=0, drop_empty_cols=False)
    sampled = sheet.filter(pl.col("id").str.starts_with("D"))
    assert (tally["unsure"], tally["sampled"]) == (2, 20)
    assert sheet.join(sampled, "id", how="anti", maintain_order="left")["id"].to_list() == ["b", "a"]
    assert sampled["precedent_1"].null_count() == sampled["wording"].null_count() == 0

    wrong, passed_over = sampled["id"][:2].to_list(), sampled["id"][2:6].to_list()
    truth = (
        dict(rows.select("id", "code").rows()) | dict.fromkeys(wrong, "020311") | dict.fromkeys(passed_over)
    )
    corrected(trained, out, truth.get, "checked.xlsx")
    trained.retrain()

    service = trained.model()["in_service"]
    assert (service["checks"], service["precision"]) == (16, 14 / 16)
    assert service["low"] < 0.7 < 0.95 < service["high"]
    assert origins(trained, pl.DataFrame({"id": passed_over})) == set()
    assert "87.5%" in (trained.root / "reports" / "code-v2.html").read_text()


def test_a_best_seller_in_the_holdout_is_right_after_one_correction(trained):
    rows = declarations(400, seed=1).filter(code=TEA)
    text = rows.filter(pl.DataFrame([split.groups(rows["text"])]).select(split.in_holdout(0.1)).to_series())[
        "text"
    ][0]
    sales = pl.DataFrame({"id": ["A", "B", "C"], "text": text})
    out = trained.files / "review.xlsx"

    def answer():
        assert trained.retrain()["decision"] == "promoted"
        return trained.predict(pl.DataFrame({"text": [f" {text.upper()}"]})).row(0, named=True)

    trained("review", trained.file(sales), "--out", out)
    corrected(trained, out, {"A": COFFEE}.get, "first.xlsx")
    # The next export still has what the model said.
    trained.deliver(sales.with_columns(code=pl.lit(TEA)), "export.csv")
    first = answer()
    batch, row = first["settled_by"].split(":")
    assert (first["predicted"], first["status"], first["predicted_2"]) == (COFFEE, "accepted", TEA)
    assert trained.workspace.history().batches[batch].file == "first.xlsx"
    assert pl.read_excel(out)["id"][int(row) - 2] == "A"
    assert trained.model()["metrics"]["accuracy"] < 1, "The gate scores the model without the table."

    trained.deliver(sales[:1].with_columns(code=pl.lit(COFFEE)), "caught-up.csv")
    assert answer()["predicted"] == COFFEE

    corrected(trained, out, {"B": SHOES, "C": TEA}.get, "second.xlsx")
    conflict = answer()
    assert (conflict["status"], conflict["candidates"]) == ("review", f"{TEA} | {SHOES}")

    trained.deliver(sales[:1].with_columns(code=pl.lit("020311")), "amended.csv")
    assert (answer()["predicted"], trained("audit", "reproduce", "code@5")["reproduced"]) == ("020311", True)
    repeats = trained("evaluate", trained.file(sales.with_columns(code=pl.lit("020311"))))["repeats"]
    assert (repeats["repeat_rows"], repeats["repeat_accuracy"], repeats["new_goods_rows"]) == (3, 1, 0)
