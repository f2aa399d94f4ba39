"""Products with a second table of reviews, photos and videos, through the ordinary cycle."""

import base64
import json

import numpy as np
import polars as pl
import pytest

import mlflow
from tests.products import products
from tests.service.running import ask, serving
from tests.site import Site
from tests.tiny_vision import save_tiny_mobilenet

INPUTS = ["--text", "text", "--image", "photo", "--video", "video", "--id", "id", "--label", "kind"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Its tests run in order: the later ones change it."""
    site = Site(tmp_path_factory.mktemp("shop") / "workspace")
    table, reviews = products(site.files, 300)
    second = "--reviews", site.file(reviews, "reviews.csv"), "--review-text", "text", "--stars", "stars"
    site.init(table, *INPUTS, *second)
    network = json.dumps(save_tiny_mobilenet(site.files / "network"))
    small = f'settings.ugc-fusion = {{vectors = "texts", vision = {network}, width = 32}}'
    site.configure("trials = 1", f"trials = 1\n{small}")
    outcome = site.retrain()
    assert (outcome["decision"], outcome["family"]) == ("promoted", "ugc-fusion")
    return site


@pytest.fixture(scope="module")
def unseen(shop):
    table, reviews = products(shop.files, 24, seed=1)
    return table, shop.file(reviews, "new-reviews.csv")


def test_reviews_alone_give_one_answer_through_every_way_in(shop, unseen, monkeypatch):
    table, reviews = unseen
    table = table.select("id", "kind", text=pl.lit(""))
    listed = pl.read_csv(reviews).group_by("id").agg(reviews=pl.struct("text", "stars"))
    records = table.join(listed, "id", maintain_order="left").to_dicts()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shop.root}/mlflow.db")

    answers = shop.predict(table, "--reviews", reviews)
    packaged = mlflow.pyfunc.load_model("models:/kind@champion").predict(records)
    with serving(shop) as client:
        served = ask(client, *records)

    assert answers["predicted"].to_list() == table["kind"].to_list()
    assert answers["confidence"].cast(float).to_list() == list(packaged["confidence"])
    assert [row["confidence"] for row in served] == list(packaged["confidence"])
    assert shop("evaluate", shop.file(table), "--reviews", reviews)["metrics"]["accuracy"] == 1


def test_the_service_takes_a_videos_bytes(shop, unseen):
    filmed = unseen[0].drop_nulls("video")
    encoded = [base64.b64encode((shop.files / name).read_bytes()).decode() for name in filmed["video"]]

    with serving(shop) as client:
        served = ask(client, *[{"text": "", "video": video} for video in encoded])

    answers = shop.predict(filmed.select("video", text=pl.lit("")))
    assert [row["confidence"] for row in served] == answers["confidence"].cast(float).to_list()
    assert answers["predicted"].n_unique() == 3


def test_vectors_are_written_and_find_similar_products(shop, unseen):
    table, reviews = unseen
    file = shop.file(pl.concat([table, pl.DataFrame({"id": ["empty"]})], how="diagonal"), "asked.csv")

    shop("embed", file, "--reviews", reviews, "--out", shop.files / "vectors.parquet")
    shop(
        "search",
        file,
        "--catalogue",
        file,
        "--reviews",
        reviews,
        "--top",
        3,
        "--out",
        shop.files / "found.parquet",
    )

    vectors, found = (
        pl.read_parquet(shop.files / "vectors.parquet"),
        pl.read_parquet(shop.files / "found.parquet"),
    )
    assert vectors["vector"][-1] is None
    assert found["rank"].to_list() == [1, 2, 3] * 24 + [None]
    assert (found["kind"] == found["catalogue_kind"]).all()
    by_id = dict(zip(table["id"], vectors["vector"][:-1].to_numpy(), strict=True))
    cosines = [by_id[one] @ by_id[other] for one, other in found[:-1].select("id", "catalogue_id").rows()]
    np.testing.assert_allclose(found["similarity"][:-1], cosines, atol=1e-3)


def test_reviews_must_have_a_column_of_their_own(site):
    table, reviews = products(site.files, 3)
    files = "--from", site.file(table), "--reviews", site.file(reviews, "reviews.csv")

    assert "pass for reviews" in site.refusal("init", site.root, *files, *INPUTS, "--review-text", "text")


def test_a_champion_without_vectors_says_what_would_have_them(trained_once):
    file = trained_once.file(pl.DataFrame({"text": ["tea"]}))

    assert "ugc-fusion" in trained_once.refusal("embed", file, "--out", trained_once.files / "vectors.csv")


def test_later_reviews_update_their_product_and_repeated_ones_do_not(shop):
    before = pl.read_csv(shop.files / "reviews.csv")
    shop.deliver(before.reverse(), "again.csv")
    assert shop.retrain()["decision"] == "unchanged"

    later = pl.DataFrame({"id": ["P0-3"] * 2, "text": ["my secret remark", "odd"], "stars": [5, 11]})
    [receipt] = shop("ingest", shop.file(pl.concat([before, later]), "later.csv"))
    assert receipt["rejected_rows"] == 1
    assert "from 1 to 5" in receipt["reason"]
    assert shop.retrain()["version"] == 2

    shop("audit", "lineage", "kind@2", "--rows", shop.files / "rows.csv")
    traced = pl.read_csv(shop.files / "rows.csv").filter(id="P0-3")
    assert traced["file"].sort().to_list() == ["first.csv", "later.csv", "reviews.csv", "reviews.csv"]
    assert traced["how"].n_unique() == 1


def test_an_erased_product_takes_its_reviews_its_video_and_the_figures_along(shop):
    def holding(content):
        return [
            path for path in shop.root.glob("data/**/*") if path.is_file() and content in path.read_bytes()
        ]

    video = (shop.files / "P0-4.mp4").read_bytes()
    assert holding(b"my secret remark")
    assert holding(video)
    assert list(shop.root.glob("mlruns/**/keyframes.svg"))

    shop("audit", "erase", "P0-3", "P0-4", "--reason", "asked for", "--yes")

    assert (
        holding(b"my secret remark")
        == holding(video)
        == list(shop.root.glob("mlruns/**/keyframes.svg"))
        == []
    )
    assert shop("audit", "verify")["problems"] == []
