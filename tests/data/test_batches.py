"""What becomes of delivered files, good and bad."""

import threading
import time

import polars as pl
import pytest

from douane.components.data import batches
from douane.components.data.readers.limits import LIMITS
from tests.site import declarations


@pytest.fixture
def empty(site):
    site.init(declarations(10))
    (site.root / "inbox" / "first.csv").unlink()
    return site


def ingest(site, rows, name="rows.csv"):
    [receipt] = site("ingest", site.file(rows, name))
    return receipt


def stored(site, receipt):
    return batches.typed_rows(site.workspace, site.workspace.history().batches[receipt["batch"]])


def with_cells(rows, column, cells):
    return rows.with_columns(rows[column].scatter(list(cells), list(cells.values())))


def test_bad_rows_are_set_aside_with_their_numbers_and_the_rest_goes_on(empty):
    rows = with_cells(with_cells(declarations(40), "code", {3: "n/a?", 8: None}), "text", {20: " "})
    receipt = ingest(empty, rows)

    assert (receipt["status"], receipt["rows"], receipt["rejected_rows"]) == ("accepted", 37, 3)
    reasons = dict(pl.read_csv(receipt["report"]).iter_rows())
    assert list(reasons) == [5, 10, 22]
    assert "tariff code" in reasons[5]
    assert (reasons[10], reasons[22]) == ("has no label", "has no input")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (declarations(20).with_columns(code=pl.lit("<b>soon</b>")), "20 of its 20 rows"),
        (declarations(20).rename({"code": "cdoe"}), "cdoe"),
        (declarations(20).clear(), "no rows"),
        (with_cells(declarations(20), "id", {7: "D0-2"}), "Rows 4 and 9 differ but have the same id"),
    ],
)
def test_a_bad_batch_is_quarantined_whole_with_a_report_beside_it(empty, rows, cause):
    delivered = empty.deliver(rows, "bad.csv")
    content = delivered.read_bytes()
    [receipt] = empty("ingest", delivered)

    assert (receipt["status"], receipt["rows"]) == ("quarantined", 0)
    assert cause in receipt["reason"]
    kept, report = sorted((empty.root / "quarantine").iterdir())
    assert kept.read_bytes() == content
    assert "<b>" not in report.read_text()
    assert not delivered.exists()
    assert "bad.csv is in quarantine" in empty.refusal("retrain")


def test_a_quarantined_file_can_be_tried_again(empty):
    lines = declarations(20).with_columns(id=pl.lit("D1"), line=pl.int_range(20))
    assert "wider id" in ingest(empty, lines)["reason"]
    kept = min((empty.root / "quarantine").iterdir())
    assert empty("ingest", kept)[0]["status"] == "quarantined"
    assert kept.exists()

    empty.configure('id = ["id"]', 'id = ["id", "line"]')
    [receipt] = empty("ingest", kept)

    assert (receipt["status"], receipt["file"], receipt["rows"]) == ("accepted", "rows.csv", 20)
    assert [batch["status"] for batch in empty("status")["batches"]] == ["accepted"]
    assert not list((empty.root / "quarantine").iterdir())


def test_the_same_bytes_twice_are_a_duplicate_and_the_users_file_stays(empty):
    first, second = ingest(empty, declarations(20), "a.csv"), ingest(empty, declarations(20), "b.csv")

    assert (second["status"], second["batch"]) == ("duplicate", first["batch"])
    assert len(empty("status")["batches"]) == 1
    original = empty.root / "data" / first["batch"] / "original" / "a.csv"
    assert original.read_bytes() == (empty.files / "a.csv").read_bytes()
    assert (empty.root / "data" / f"{first['batch']}.dvc").exists()


def test_a_row_repeated_whole_does_not_contest_its_id(empty):
    assert ingest(empty, pl.concat([declarations(20), declarations(20).head(2)]))["status"] == "accepted"


def test_codes_outside_the_nomenclature_are_reported_and_quarantine_nothing(empty):
    receipt = ingest(empty, declarations(20).with_columns(code=pl.lit("980100")))

    assert receipt["status"] == "accepted"
    assert "980100" in receipt["notes"][0]


def test_a_file_as_excel_saves_it_gives_the_rows_of_the_clean_one(empty):
    rows = declarations(30)
    lines = [f"{name};{text} ;{int(code)};private" for name, text, code in rows.iter_rows()]
    saved = empty.files / "saved.csv"
    saved.write_text(
        "\r\n".join(["Monthly export;;;", "", "ID; Text ;CODE;Note", *lines, ";;;"]), "utf-8-sig"
    )

    typed = stored(empty, empty("ingest", saved)[0])

    assert typed.drop("row").equals(stored(empty, ingest(empty, rows)).drop("row"))
    assert typed["row"][0] == 4


def test_files_still_being_written_are_left_alone(empty):
    inbox = empty.root / "inbox"
    stalled = empty.deliver(declarations(20, seed=1), "stalled.csv")
    empty.deliver(declarations(20, seed=2), "download.csv.part")
    empty.deliver(declarations(20, seed=3), "whole.csv")
    done = threading.Event()

    def append_now_and_then():
        while not done.wait(0.1):
            with (inbox / "growing.csv").open("a") as file:
                file.write("a,b,c\n")

    writer = threading.Thread(target=append_now_and_then)
    writer.start()
    time.sleep(0.3)
    with stalled.open("a"):
        receipts = batches.ingest_inbox(empty.workspace)
    done.set()
    writer.join()

    assert [receipt.file for receipt in receipts] == ["whole.csv"]
    assert {path.name for path in inbox.iterdir()} == {"stalled.csv", "download.csv.part", "growing.csv"}


def test_an_oversized_file_is_refused_unread_and_kept(empty, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 50_000)
    [receipt] = empty("ingest", empty.deliver(declarations(2000), "huge.csv"))

    assert receipt["status"] == "quarantined"
    assert "limit" in receipt["reason"]
    assert list((empty.root / "quarantine").glob("*huge.csv"))


def test_photos_are_kept_by_content_and_a_name_cannot_reach_outside(site):
    rows = declarations(4).with_columns(photo=pl.Series(["pics/a.jpg", "pics\\a.jpg", "../secret.jpg", None]))
    (site.files / "pics").mkdir(parents=True)
    (site.files / "pics" / "a.jpg").write_bytes(b"photo")
    (site.files.parent / "secret.jpg").write_bytes(b"secret")
    site.init(rows, "--text", "text", "--label", "code", "--image", "photo")

    [receipt] = site("ingest", site.root / "inbox" / "first.csv")

    [kept] = (site.root / "data" / receipt["batch"] / "photos").iterdir()
    assert kept.read_bytes() == b"photo"
    assert stored(site, receipt)["image:photo"].to_list() == [kept.name, kept.name, None, None]


def test_a_new_column_in_the_settings_is_read_from_the_kept_originals(empty):
    plain = ingest(empty, declarations(20, seed=1), "plain.csv")
    rich = ingest(empty, declarations(20).with_columns(material=pl.lit("steel")), "rich.csv")
    assert not any("material" in name for name in stored(empty, rich).columns)
    with (empty.root / "douane.toml").open("a") as settings:
        settings.write('\n[models.material]\ntext = "text"\nlabel = "material"\n')

    batches.ingest_inbox(empty.workspace)

    assert stored(empty, rich)["label:material"].unique().to_list() == ["steel"]
    assert stored(empty, plain)["label:material"].null_count() == 20
