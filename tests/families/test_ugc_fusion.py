import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

from douane.components.data import reviews
from douane.components.errors import InputError, UnavailableError
from douane.components.families.ugc_fusion import UgcFusion
from douane.components.families.ugc_fusion.keyframes import KINDS, Sorter, derived_frames
from douane.components.families.ugc_fusion.network import pearson
from douane.components.families.ugc_fusion.training import Study
from douane.components.features.pretrained import fetch
from douane.components.features.vision import CachedVision
from tests.families.goods import accuracy, context_in, dataset_of, reloaded
from tests.products import picture, products, save_video
from tests.tiny_vision import save_tiny_mobilenet

SOURCES = ["text", "reviews", "image", "video"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("products")


@pytest.fixture(scope="module")
def rows(folder):
    table, remarks = products(folder, 180)
    table = table.join(
        reviews.by_product(remarks.select("id", pl.col("stars").cast(float), review="text")), "id"
    )
    files = {"image": f"{folder}/" + pl.col("photo"), "video": f"{folder}/" + pl.col("video")}
    return table.sort("photo").select(
        "text",
        "reviews",
        **files,
        path=pl.concat_list("kind"),
        label="kind",
        group=pl.int_range(180, dtype=pl.UInt64),
    )


@pytest.fixture(scope="module")
def settings(folder):
    return UgcFusion.Settings(
        vectors="texts", vision=save_tiny_mobilenet(folder / "network"), width=32, epochs=20
    )


@pytest.fixture(scope="module")
def dataset(rows):
    return dataset_of(rows[:120], rows[120:132])


@pytest.fixture(scope="module")
def model(dataset, settings, folder):
    return reloaded(UgcFusion.fit(dataset, settings, context_in(folder)), folder / "model")


def only(rows, *kept):
    empty = {"text": pl.lit(""), "reviews": pl.lit([], reviews.REVIEWS), "image": pl.lit(None, pl.String)}
    empty["video"] = empty["image"]
    return rows.with_columns(**{source: empty[source] for source in SOURCES if source not in kept})


@pytest.mark.parametrize("source", SOURCES)
def test_any_one_source_is_enough(model, rows, source):
    unseen = rows[132:].drop_nulls(source)

    assert accuracy(model, only(unseen, source)) > 0.8


def test_a_broken_file_costs_only_that_source_of_that_product(model, rows, tmp_path):
    (tmp_path / "broken").write_bytes(b"\0" * 100)
    two = rows[132:].drop_nulls("video")[:2]
    broken = two.with_columns(
        pl.Series(source, [str(tmp_path / "broken"), two[source][1]]) for source in ("image", "video")
    )

    expected = model.embed(pl.concat([only(two[:1], "text", "reviews"), two[1:]]))

    np.testing.assert_allclose(model.embed(broken), expected, atol=1e-5)
    assert not model.embed(only(two)).any()


def test_a_fit_draws_its_keyframes_topics_and_vectors(model, folder):
    figures = folder / "scratch" / "figures"

    assert "sawdust" in (figures / "rows" / "topics.svg").read_text()
    assert "<image" in (figures / "rows" / "keyframes.svg").read_text()
    assert "shoes" in (figures / "vectors.svg").read_text()


def test_the_pearson_term_keeps_reviews_and_attributes_apart(dataset, settings, tmp_path):
    settings = settings.model_copy(update={"sources": ["text", "reviews"]})
    study = Study(dataset, settings, context_in(tmp_path))

    def correlation(weight):
        for checkpoint in tmp_path.glob("scratch/*.checkpoint"):
            checkpoint.unlink()
        model = UgcFusion(*study.teach(settings.model_copy(update={"pearson": weight})))
        return pearson(*torch.tensor(model.embed(dataset.validation)).chunk(2, dim=1)).abs().mean()

    assert correlation(1) < correlation(0) / 2


def test_the_vision_network_can_be_trained_with_the_rest(dataset, settings, rows, tmp_path):
    settings = settings.model_copy(update={"sources": ["image", "video"], "train_vision": True, "epochs": 10})

    model = reloaded(UgcFusion.fit(dataset, settings, context_in(tmp_path)), tmp_path / "model")

    frozen, tuned = (
        eyes.embed_pixels([picture((9, 9, 9), side=32)]) for eyes in (model.senses.vision, model.senses.tuned)
    )
    assert not np.allclose(frozen, tuned)
    assert accuracy(model, rows[132:]) > 0.8


def test_a_users_frames_teach_the_sorter(dataset, settings, tmp_path):
    colours = dict(zip(KINDS, [(250, 0, 0), (0, 250, 0), (0, 0, 250), (0, 0, 0)], strict=True))
    settings = settings.model_copy(update={"sources": ["video"], "frames": str(tmp_path / "frames")})
    with pytest.raises(InputError, match="local holds no photo"):
        Study(dataset, settings, context_in(tmp_path))
    for kind, colour in colours.items():
        (tmp_path / "frames" / kind).mkdir(parents=True)
        for seed in range(20):
            Image.fromarray(picture(colour, seed)).save(tmp_path / "frames" / kind / f"{seed}.png")
    video = save_video(
        tmp_path / "all.mp4", [picture(colour, 50 + seed) for colour in colours.values() for seed in range(6)]
    )

    picked = Study(dataset, settings, context_in(tmp_path)).keyframes(video)

    assert picked["kinds"].tolist() == ["local"] * 3 + ["global"] * 2
    assert picked["frames"][:, 8:24, 8:24].mean(axis=(1, 2)).argmax(axis=1).tolist() == [0, 0, 0, 1, 1]


def test_with_mobilenet_blank_and_blurred_frames_are_passed_over(tmp_path):
    try:
        vision = CachedVision(fetch(UgcFusion.Settings().vision), tmp_path).vision
    except UnavailableError as error:
        pytest.skip(str(error))
    photos = [picture(np.random.default_rng(seed).integers(30, 220, 3), seed, 224) for seed in range(13)]
    sorter = Sorter.learn(list(derived_frames(photos[1:], seed=0)), vision, (3, 2))
    blurred = np.asarray(Image.fromarray(photos[0]).resize((6, 6)).resize((224, 224)))

    picked = sorter.pick(save_video(tmp_path / "a.mp4", [photos[0] * 0, blurred, photos[0], blurred]), vision)

    assert picked.kinds == ["global"]
    assert np.abs(picked.frames[0].astype(int) - photos[0]).mean() < 5
