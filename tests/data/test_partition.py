"""The promises of the rows in force and of the split, over any history of deliveries."""

import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from douane.components.audit.records import Screening, Version, Withdrawal
from douane.components.cycle.plan import Plan
from douane.components.data import split
from douane.components.data.batches import ingest
from douane.components.files import hash_folder
from tests.site import Site, declarations

PRODUCTS = [
    f"{colour} {thing}" for colour in ("red", "blue", "grey") for thing in ("tea", "cup", "hat", "saw")
]
SPELLINGS = ["{}", "{} XR500", "  {}!", "{} (7)"]
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


class Broker:
    """Takes files through the real ingest. Training is only recorded, since only its rows matter here."""

    def __init__(self, folder, data='id = "id"'):
        self.site = Site(folder / "workspace")
        self.site.root.mkdir()
        (self.site.root / "douane.toml").write_text(
            f'[data]\n{data}\n[models.m]\ntext = "text"\nlabel = "code"\n'
        )
        self.workspace = self.site.workspace

    def deliver(self, rows):
        [receipt] = ingest(self.workspace, [self.site.file(pl.DataFrame(rows))])
        assert receipt.status != "quarantined", receipt.reason
        if receipt.status == "accepted":
            self.workspace.ledger.append(
                Screening(model="m", batch=receipt.batch, new_rows=0, held=False, reason="")
            )
        return receipt.batch

    def withdraw(self, batch):
        self.workspace.ledger.append(Withdrawal(batch=batch, who="test", reason="test"))

    def partition(self):
        return Plan(self.workspace, "m").partition

    def train(self):
        plan = Plan(self.workspace, "m")
        known = {
            "model": "m",
            "version": plan.version,
            "as_of": len(plan.history.entries),
            "split": split.VERSION,
        }
        blank = dict.fromkeys(["fingerprint", "family", "reason", "model_sha256", "evidence_sha256"], "")
        unset = dict.fromkeys(["parent", "best_earlier", "prefect_run", "mlflow_run"])
        rest = {"settings": {}, "families": [], "metrics": {}, "decision": "rejected", "passed": False}
        self.workspace.ledger.append(Version(cutoff=plan.partition.cutoff, **known, **blank, **unset, **rest))
        return plan.partition

    def in_force(self):
        return dict(self.partition().rows.select("id", "target").iter_rows())


@pytest.fixture
def wide_holdout(monkeypatch):
    """So that a dozen products fall on both sides, and move the cut-off."""
    monkeypatch.setattr(split, "SHARE", 0.6)
    monkeypatch.setattr(split, "ENOUGH_GROUPS", 3)


def product_of(text):
    [product] = [product for product in PRODUCTS if product in text.lower()]
    return product


texts = st.builds(
    lambda product, form, case: case(form.format(product)),
    *map(st.sampled_from, (PRODUCTS, SPELLINGS, [str, str.upper])),
)
files = st.dictionaries(st.sampled_from("abcdefgh"), st.tuples(texts, st.sampled_from("xy")), min_size=2)


def table(rows):
    return [{"id": name, "text": text, "code": code} for name, (text, code) in rows.items()]


def everything_as(product):
    return dict.fromkeys("ab", (product, "x"))


@settings(seeded, max_examples=20)
@given(steps=st.lists(st.tuples(files, st.sampled_from([None, None, 0, -1])), min_size=2, max_size=5))
@example(steps=[(everything_as(product), None) for product in PRODUCTS])
def test_no_history_puts_a_trained_row_or_its_twin_in_the_holdout(tmp_path_factory, wide_holdout, steps):
    broker = Broker(tmp_path_factory.mktemp("history"))
    batches, trained_ids, trained_products, cutoff = [], set(), set(), 1
    for rows, withdrawn in steps:
        batches.append(broker.deliver(table(rows)))
        if withdrawn is not None:
            broker.withdraw(batches[withdrawn])
        partition = broker.train()
        trained_ids |= set(partition.training["id"])
        trained_products |= set(map(product_of, partition.training["text"]))

        assert trained_ids.isdisjoint(partition.holdout["id"])
        assert trained_products.isdisjoint(map(product_of, partition.holdout["text"]))
        assert partition.cutoff <= cutoff
        cutoff = partition.cutoff


@settings(seeded, max_examples=12)
@given(days=st.lists(files, min_size=2, max_size=4), with_ids=st.booleans())
def test_cumulative_dumps_give_the_rows_of_the_last_alone(tmp_path_factory, wide_holdout, days, with_ids):
    daily, once = (Broker(tmp_path_factory.mktemp("dumps"), 'id = "id"' * with_ids) for _ in range(2))
    dump = {}
    for day, rows in enumerate(days):
        # Only an id can tell an amendment from a new row.
        dump |= rows if with_ids else {f"{day}{name}": row for name, row in rows.items()}
        daily.deliver(table(dump))
    once.deliver(table(dump)[::-1])

    assert daily.partition().fingerprint() == once.partition().fingerprint()
    for side in ("training", "holdout"):
        ours, theirs = (
            getattr(broker.partition(), side).select("text", "target") for broker in (daily, once)
        )
        assert ours.equals(theirs)


def test_cumulative_dumps_train_the_same_model_as_the_last_alone(trained_once, site):
    rows = declarations(2000)
    typo = pl.when(pl.int_range(pl.len()) % 100 == 0).then(pl.lit("090210")).otherwise("code")
    site.init(rows.head(700).with_columns(code=typo))
    site.deliver(rows.head(1400), "second.csv")
    site.deliver(rows.reverse(), "third.csv")
    site.retrain()

    ours, theirs = (place.workspace.history().champion("code") for place in (site, trained_once))
    assert ours.fingerprint == theirs.fingerprint
    # Only the dumps show that some rows were amended.
    folders = [place.workspace.version_folder("code", 1) / "model" for place in (site, trained_once)]
    (folders[0] / "settled.json").unlink()
    assert hash_folder(folders[0]) == hash_folder(folders[1])


def test_the_latest_revision_wins_by_its_date_and_a_cancellation_removes(tmp_path):
    data = 'id = ["no", "line"]\ndate = "date"\ncancelled = { column = "state", values = "Void" }'
    broker = Broker(tmp_path, data)

    def deliver(*rows):
        broker.deliver(
            [dict(zip(("no", "line", "date", "state", "text", "code"), row, strict=True)) for row in rows]
        )

    deliver(*[("7", line, "2026-03-01", "", "tea", "march") for line in "1234"])
    deliver(("7", "1", "2026-02-01", "", "tea", "stale"), ("7", "2", "2026-04-01", "", "tea", "april"))
    deliver(("7", "3", "2026-05-01", "VOID", "", ""), ("7", "4", "", "", "tea", "undated"))

    assert broker.in_force() == {"7|1": "march", "7|2": "april", "7|4": "undated"}


def test_a_withdrawn_batchs_rows_do_not_come_back_in_a_later_dump(tmp_path):
    broker = Broker(tmp_path)
    broker.deliver(table({"a": ("tea", "right")}))
    bad = broker.deliver(table({"a": ("tea", "right"), "b": ("cup", "wrong"), "c": ("hat", "wrong")}))
    broker.deliver(table({"a": ("tea", "right"), "b": ("cup", "wrong"), "c": ("hat", "corrected")}))
    broker.withdraw(bad)

    assert broker.in_force() == {"a": "right", "c": "corrected"}


def test_variants_of_one_product_share_a_group_and_its_hash_never_changes():
    variants = ["Ball valve, DN50", "BALL-VALVE dn80", "ballvalve", "Ｂａｌｌ valve 3/4"]
    others = ["Gate valve", "球阀 DN50", "闸阀 DN50", "1234", "5678"]

    assert split.groups(pl.Series(variants)).unique().to_list() == [0xA10B9184344AB30C]
    assert split.groups(pl.Series(others + variants[:1])).n_unique() == len(others) + 1
