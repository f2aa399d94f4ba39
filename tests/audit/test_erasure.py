import os
import shutil

import polars as pl
import pytest

from douane.components.audit import erasure
from douane.components.audit.tombstones import write_without
from douane.components.cycle.plan import Plan
from douane.components.data.snapshots import open_repository
from douane.components.data.tables import read_table
from douane.components.data.writing import write_tables
from tests.audit.story import changed, flipped, holders, partly_mislabelled, problems, verify
from tests.site import declarations

SECRET = "zebedee"
YES = ("--yes", "--reason", "the importer asked")


def secret_row(name, code="851713", text="smartphone mobile handset"):
    return pl.DataFrame({"id": [name], "text": [f"{text} {SECRET}"], "code": [code]})


def with_remote(site, folder):
    with (
        site.workspace.alone("snapshot") as drafts,
        open_repository(site.workspace, drafts) as dvc,
        dvc.config.edit() as config,
    ):
        config["remote"]["spare"] = {"url": str(folder)}


def push(site):
    with site.workspace.alone("snapshot") as drafts, open_repository(site.workspace, drafts) as dvc:
        dvc.push(remote="spare")


def test_an_erased_row_is_gone_everywhere_for_good_and_all_else_goes_on(trained, tmp_path):
    remote, backup = tmp_path / "remote", tmp_path / "backup"
    with (trained.root / "douane.toml").open("a") as settings:
        if "[operations]" not in (trained.root / "douane.toml").read_text():
            settings.write("\n[operations]\n")
    trained.configure("[operations]", f'[operations]\nremote = "{backup}"')
    good = pl.concat([declarations(100, seed=1), secret_row("X1"), secret_row("X2", code="none")])
    trained.deliver(good, "good.csv")
    trained.deliver(pl.concat([secret_row("X3", "950450"), partly_mislabelled(400, seed=2)]), "held.csv")
    trained.deliver(secret_row("X1").drop("id"), "refused.csv")
    assert trained.retrain()["version"] == 2
    trained.deliver(pl.concat([secret_row("X1"), declarations(50, seed=3)]), "waiting.csv")
    with_remote(trained, remote)
    push(trained)
    places = trained.root, remote, backup
    before = " ".join(map(str, holders(SECRET.encode(), *places)))
    for place in (
        "/original/",
        "rows.parquet",
        "report.html",
        "/quarantine/",
        "/inbox/",
        "/cache/",
        "/remote/",
        "/backup/files/",
        "/backup/dvc/",
    ):
        assert place in before

    shown = trained("audit", "erase", "X1", "X2", "X3")
    assert (shown["erased"], len(shown["files"])) == (False, 4)
    assert " ".join(map(str, holders(SECRET.encode(), *places))) == before
    done = trained("audit", "erase", "X1", "X2", "X3", *YES)

    assert done["versions"] == ["code@2"]
    assert holders(SECRET.encode(), *places) == []
    assert verify(trained)["ok"]
    assert trained("audit", "lineage", "X1")["declaration"]["erased"][0]["versions"] == ["code@2"]
    assert trained("evaluate", trained.file(declarations(50)))["version"] == 2
    assert trained("audit", "reproduce", "code@1")["reproduced"]
    assert "some have been erased" in trained.attempt("audit", "reproduce", "code@2")[1]

    trained.deliver(
        pl.concat([good, secret_row("X3", text="amended phone"), declarations(50, seed=4)]), "dump.csv"
    )
    assert trained.retrain()["version"] == 3
    assert holders(SECRET.encode(), *places) == []
    rows = Plan(trained.workspace, "code").partition.rows
    assert rows.filter(id="D4-0")["row"].to_list() == [105]
    assert {"D1-99", "D3-0"} <= set(rows["id"])
    trained("audit", "export", "code@2", "--out", tmp_path / "bundle.zip", "--with-data")
    assert verify(trained)["ok"] and verify(trained, tmp_path / "bundle.zip")["ok"]

    # The remote still has the other rows.
    good_batch = trained.workspace.history().find_batch("good.csv").batch
    shutil.rmtree(trained.root / ".dvc/cache")
    shutil.rmtree(trained.workspace.batch_folder(good_batch))
    with trained.workspace.alone("snapshot") as drafts, open_repository(trained.workspace, drafts) as dvc:
        dvc.pull([str(trained.root / f"data/{good_batch}.dvc")], remote="spare")
    assert verify(trained)["ok"]


def test_without_ids_a_row_goes_by_its_place_with_its_photo_and_from_every_reading(site):
    rows = pl.concat([declarations(30), secret_row("X")]).drop("id")
    rows = rows.with_columns(photo=pl.Series(["shared.jpg"] * 30 + ["own.jpg"]), kind=pl.lit("goods"))
    site.init(rows, "--text", "text", "--label", "code", "--image", "photo")
    (site.files / "shared.jpg").write_bytes(b"a shared photo")
    (site.root / "inbox" / "own.jpg").write_bytes(f"a photo of {SECRET}".encode())
    site("ingest", site.root / "inbox" / "first.csv")
    site.configure("[models.code]", '[models.kind]\ntext = "text"\nlabel = "kind"\n[models.code]')
    site("ingest", site.file(rows.reverse(), "again.csv"))
    assert len(list(site.root.glob("data/*/*/rows.parquet"))) == 3
    assert "no ids" in site.refusal("audit", "erase", "X", *YES)

    done = site("audit", "erase", "--row", "first.csv:32", *YES)

    assert [file["rows"] for file in done["files"]] == [[32], [2]]
    assert holders(SECRET.encode(), site.root) == holders(b"own.jpg", site.root) == []
    assert len(holders(b"a shared photo", site.root / "data")) == 2
    site("audit", "erase", "--row", "first.csv:2", *YES)
    site.configure('label = "kind"', 'label = "text"')
    [receipt] = site("ingest", site.file(rows.tail(5), "late.csv"))
    assert (receipt["rows"], holders(SECRET.encode(), site.root)) == (4, [])
    assert verify(site)["ok"]
    [photo, *_] = site.root.glob("data/*/photos/*")
    with changed(photo, flipped):
        assert "A photo of batch" in problems(site)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("a.csv", "a.csv"),
        ("a.tsv.gz", "a.tsv.gz.csv"),
        ("a.xlsx", "a.xlsx.jsonl"),
        ("a.parquet", "a.parquet.jsonl"),
        ("a.jsonl", "a.jsonl"),
    ],
)
def test_a_file_of_any_format_keeps_its_other_rows_under_their_numbers(trained_once, tmp_path, name, kept):
    rows = declarations(4).with_columns(note=pl.Series(['two\nlines, "quoted"', SECRET, None, "冷冻"]))
    write_tables([rows], tmp_path / name)
    table = read_table(tmp_path / name)

    path = write_without(trained_once.workspace, table, [table.row_numbers[1]], tmp_path / "out" / name)

    after = read_table(path)
    assert (path.name, SECRET in path.read_text()) == (kept, False)
    assert after.cells.equals(rows[[0, 2, 3]]) and after.row_numbers.equals(table.row_numbers[[0, 2, 3]])
    emptied = write_without(trained_once.workspace, table, table.row_numbers.to_list(), tmp_path / name)
    assert read_table(emptied, rows.columns).cells["text"].is_null().all()


def test_a_broken_row_or_file_that_mentions_the_id_goes_too_and_other_broken_rows_stay_set_aside(trained):
    lines = declarations(20, seed=1).write_csv(separator=";") + f"oops;X1;{SECRET};1\nX10;odd;020329;1\n"
    messy, broken = trained.files / "messy.csv", trained.files / "broken.xml"
    trained.files.mkdir()
    messy.write_text(f"Export of März\n\n{lines}", encoding="cp1252")
    broken.write_text(f'<goods id="X1">{SECRET}</goods>')
    for path in (messy, broken):
        os.utime(path, (0, 0))
    accepted, _ = trained("ingest", messy, broken)

    done = trained("audit", "erase", "X1", *YES)

    assert [(file["rows"], file["whole"]) for file in done["files"]] == [([24], False), ([], True)]
    assert holders(SECRET.encode(), trained.root) == []
    after = read_table(trained.root / "data" / accepted["batch"] / "original" / "messy.csv")
    assert after.row_numbers.filter(after.problems.is_not_null()).to_list() == [25]


def test_a_mistyped_id_or_a_changed_original_erases_nothing(trained):
    ledger = trained.workspace.ledger.path.read_bytes()

    assert "'D0-x'" in trained.refusal("audit", "erase", "D0-1", "D0-x", *YES)
    assert "--reason" in trained.refusal("audit", "erase", "D0-1", "--yes")
    with changed(next(trained.root.glob("data/*/original/*")), flipped):
        assert "has been changed" in trained.refusal("audit", "erase", "D0-1", *YES, code=1)
    assert trained.workspace.ledger.path.read_bytes() == ledger


def test_an_erasure_that_a_crash_or_an_absent_remote_stops_is_seen_and_can_be_finished(
    trained, tmp_path, monkeypatch
):
    remote, text = tmp_path / "remote", b"D0-17,"
    with_remote(trained, remote)
    push(trained)

    def crash(*arguments):
        raise OSError("the power is cut")

    with monkeypatch.context() as patch:
        patch.setattr("douane.components.audit.ledger.Ledger.append", crash)
        trained.refusal("audit", "erase", "D0-17", *YES, code=1)
    assert verify(trained)["ok"] and holders(text, trained.root / "data")

    with monkeypatch.context() as patch:
        patch.setattr(erasure.shutil, "move", crash)
        trained.refusal("audit", "erase", "D0-17", *YES, code=1)
    assert "An erasure is unfinished" in problems(trained)
    assert "D0-17" not in Plan(trained.workspace, "code").partition.rows["id"]

    remote.rename(tmp_path / "away")
    assert "may still be in a remote" in trained.refusal("audit", "erase", "--yes", code=1)
    assert holders(text, trained.root) == []
    (tmp_path / "away").rename(remote)
    trained("audit", "erase", "--yes")
    assert holders(text, remote) == [] and verify(trained)["ok"]
