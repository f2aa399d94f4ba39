import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import optuna
import polars as pl
import pytest

from benchmarks.sets import SETS
from douane.components.errors import InputError, IntegrityError
from douane.components.families.base import Context, Dataset
from douane.components.families.linear import Linear, LinearSettings
from douane.components.features import ngrams
from douane.components.files import hash_folder
from tests.shared import needs_shared_data

SCHEMA = {"text": pl.String, "path": pl.List(pl.String), "label": pl.String}
GOODS = [
    ("frozen pork belly", "02/0203/020329"),
    ("chilled beef steak", "02/0201/020130"),
    ("green tea leaves", "09/0902/090210"),
    ("roasted coffee beans", "09/0901/090121"),
    ("女式跑步鞋", "64/6404/640411"),
    ("不锈钢保温杯", "96/9617/961700"),
    ("자동차용 브레이크", "87/8708/870830"),
    ("냉동 고등어", "03/0303/030354"),
]


def table(rows):
    """A path is written `a/b/c`. One that ends with a slash stops above a leaf."""
    cells = [(text, path.rstrip("/").split("/"), path.split("/")[-1] or None) for text, path in rows]
    return pl.DataFrame(cells, SCHEMA, orient="row").with_columns(group=pl.col("text").hash())


def dataset(train, validation=(), descriptions=()):
    return Dataset(table(train), table(validation), table(descriptions))


def synthetic(rows, classes):
    """Each class has a word of its own among shared ones. Returns the rows and those words."""
    random = np.random.default_rng(0)
    words = random.integers(ord("a"), ord("z") + 1, (classes + 50, 8), np.uint32).view("U8").ravel().tolist()
    labels, noise = np.arange(rows) % classes, random.integers(classes, classes + 50, rows)
    train = [(f"{words[i]} {words[j]}", f"g{i // 10}/{i}") for i, j in zip(labels, noise, strict=True)]
    return train, words[:classes]


def predict(model, *texts):
    return model.predict(pl.DataFrame({"text": pl.Series(texts, dtype=pl.String)}))


def best(model, *texts):
    return [model.classes[position] for position in predict(model, *texts).classes[:, 0]]


def digest(model, folder):
    folder.mkdir()
    model.save(folder)
    return hash_folder(folder)


def same(one, other):
    return all(np.array_equal(left, right) for left, right in zip(one, other, strict=True))


@pytest.fixture
def context(tmp_path):
    return Context(tmp_path, tmp_path)


@pytest.fixture
def fit(context):
    return lambda data, **changes: Linear.fit(data, LinearSettings(), replace(context, **changes))


@pytest.fixture
def model(fit):
    return fit(dataset(GOODS * 3))


def test_three_scripts_are_learned_with_no_setting(model):
    texts = "PORK, boneless", "ｇｒｅｅｎ ｔｅａ", "roastedcoffee", "男士跑步鞋42码", "保温杯", "브레이크패드"
    assert best(model, *texts) == ["020329", "090210", "090121", "640411", "961700", "870830"]


def test_a_ranking_is_a_sorted_distribution_that_doubts_unknown_text(model):
    classes, probabilities = predict(model, "frozen pork belly", "", "шерсть")
    assert (classes.dtype, probabilities.dtype) == (np.int32, np.float32)
    assert (np.sort(classes) == np.arange(len(GOODS))).all()
    assert (np.diff(probabilities) <= 0).all()
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert probabilities[0, 0] > 0.9 > 0.3 > probabilities[1:, 0].max()


def test_a_code_with_no_row_is_learned_from_its_description(fit):
    model = fit(dataset(GOODS, descriptions=[("Honey; natural", "04/0409/040900")]))
    assert best(model, "acacia honey") == ["040900"]


def test_a_label_with_no_description_is_learned_from_its_name(fit):
    model = fit(dataset([("oolong", "Food/Food > Tea"), ("arabica", "Food/Food > Coffee")]))
    assert best(model, "tea", "coffee") == ["Food > Tea", "Food > Coffee"]


def test_a_row_without_a_leaf_teaches_its_ancestors_only(fit):
    model = fit(dataset([*GOODS, ("venison", "02/"), ("saffron", "09/0910/"), ("granite", "25/")]))
    assert [code[:2] for code in best(model, "venison", "saffron")] == ["02", "09"]
    assert sorted(model.classes) == sorted(path[-6:] for _, path in GOODS)


@pytest.mark.parametrize("paths", [["1"], ["1", "2"], ["1", "1/2", "1/2/3", "4"], ["1/2", "1/3/4", "1/3/5"]])
def test_any_shape_of_tree_is_learned(fit, paths):
    texts = ["apple", "brick", "cloth", "drum"][: len(paths)]
    model = fit(dataset(list(zip(texts, paths, strict=True)) * 5))
    assert best(model, *texts) == [path[-1] for path in paths]


def test_ten_thousand_classes_of_one_row_each_are_told_apart(fit):
    train, words = synthetic(10_000, 10_000)
    assert best(fit(dataset(train)), *words[::100]) == [str(i) for i in range(0, 10_000, 100)]


def test_with_only_empty_texts_the_commonest_class_leads(fit):
    assert best(fit(dataset([("", "1")] + [("", "2")] * 19)), "", "anything") == ["2", "2"]


def test_rows_without_any_whole_label_are_refused(fit):
    with pytest.raises(InputError, match="whole label"):
        fit(dataset([("venison", "02/")]))


@pytest.mark.parametrize("filler", ["x", "a ", "가 ", "茶", "\ufdfa", "\0", "🍵"])
def test_only_the_start_of_a_very_long_text_is_read(model, filler):
    assert same(predict(model, filler * 100_000 + "pork"), predict(model, filler * 2000))


def test_no_rows_give_an_empty_ranking(model):
    assert [part.shape for part in predict(model)] == [(0, len(GOODS))] * 2


def test_a_prediction_depends_on_no_other_row_or_thread(model):
    texts = [f"{GOODS[i % 8][0]} {GOODS[i % 7][0][: i % 5]}" for i in range(2500)]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: predict(model, text), texts))
    assert same(predict(model, *texts), map(np.concatenate, zip(*alone, strict=True)))


def test_the_seed_decides_the_model_and_the_threads_do_not(fit, tmp_path, monkeypatch):
    data, digests = dataset(synthetic(3000, 40)[0]), []
    for threads, seed in (1, 0), (5, 0), (5, 1):
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(threads))
        digests.append(digest(fit(data, seed=seed), tmp_path / f"{threads}-{seed}"))
    assert digests[0] == digests[1] != digests[2]


def test_a_fit_cut_short_by_the_clock_can_be_repeated(fit, tmp_path):
    hurried = fit(dataset(GOODS), deadline=0)
    assert hurried.provenance.steps == {"epochs": 1}
    repeated, whole = fit(dataset(GOODS), steps={"epochs": 1}), fit(dataset(GOODS), deadline=0, steps={})
    assert (
        digest(hurried, tmp_path / "a") == digest(repeated, tmp_path / "b") != digest(whole, tmp_path / "c")
    )


def test_validation_rows_are_learned_only_by_finish(fit, context):
    data = dataset(GOODS, validation=[("natural honey", "04/0409/040900")])
    model = fit(data)
    assert "040900" not in model.classes
    assert best(model.finish(data, context), "honey") == ["040900"]


def test_past_the_limit_on_features_the_rarest_are_dropped(fit, monkeypatch):
    monkeypatch.setattr(ngrams, "MAX_FEATURES", 2000)
    train, words = synthetic(400, 20)
    model = fit(dataset([(f"{text} x{i}", path) for i, (text, path) in enumerate(train)]))
    assert 0 < len(model.ngrams.rarity) <= 2000
    assert best(model, *words) == [str(i) for i in range(20)]


def test_the_search_suggests_valid_settings():
    trial = optuna.create_study().ask()
    assert LinearSettings(**Linear.search_space(trial)) != LinearSettings()


def test_a_saved_model_answers_alike_without_training_libraries(model, tmp_path):
    model.save(tmp_path)
    script = """
import json, pathlib, sys, polars
from douane.components.families.linear import Linear
ranking = Linear.load(pathlib.Path(sys.argv[1])).predict(polars.DataFrame({"text": ["pork tea"]}))
assert not {"torch", "sklearn", "optuna"} & set(sys.modules)
print(json.dumps([part.tolist() for part in ranking]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path])
    assert same(json.loads(printed), predict(model, "pork tea"))


def test_another_format_is_refused(tmp_path):
    (tmp_path / "linear.json").write_text('{"format": 99}')
    with pytest.raises(IntegrityError, match="format 99"):
        Linear.load(tmp_path)


@needs_shared_data
def test_real_titles_are_classified_about_as_well_as_by_the_svm(fit):
    test = SETS["mwpd2020"].test_rows()
    model = fit(SETS["mwpd2020"].dataset(validation_percent=0))
    assert (pl.Series(best(model, *test["text"])) == test["label"]).mean() > 0.84


def test_a_few_new_rows_change_fewer_answers_than_another_seed(tmp_path):
    draw = np.random.default_rng(0)
    # The labels are noise, so many answers hang on the order of training.
    rows = [
        (" ".join(map(str, draw.integers(300, size=4))), f"class {draw.integers(8)}") for _ in range(4005)
    ]

    def answers(count, seed):
        model = Linear.fit(
            dataset(rows[1000:count]), LinearSettings(), Context(tmp_path, tmp_path, seed=seed)
        )
        return model.predict(table(rows[:1000])).classes[:, 0]

    before = answers(4000, seed=0)

    assert (answers(4005, seed=0) != before).sum() < (answers(4000, seed=1) != before).sum() / 2
