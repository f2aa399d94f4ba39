import polars as pl

from douane.components.data.codes import read_codes
from douane.components.data.sample import write_sample, write_unlabelled
from douane.components.data.tables import read_table
from douane.components.data.taxonomy import Taxonomy
from douane.components.files import hash_folder


def test_the_seed_fixes_every_byte(tmp_path):
    write_sample(tmp_path)
    digest = hash_folder(tmp_path)
    assert digest == "9682067bfb4ef217a58b842eb36b99a1de5d4b4b03734006d2f1d499506228c3"
    write_sample(tmp_path, seed=1)
    assert hash_folder(tmp_path) != digest


def test_one_batch_has_a_few_bad_codes_and_one_has_little_else(tmp_path):
    tables = [read_table(path) for path in write_sample(tmp_path)]
    codes = [read_codes(table.column("hs_code"), None)["code"] for table in tables]
    assert [(~Taxonomy.load("hs").knows(batch)).sum() for batch in codes] == [0, 3, 640, 0]


def test_products_differ_in_their_words(tmp_path):
    texts = pl.concat(read_table(path).column("description") for path in write_sample(tmp_path))
    assert texts.str.to_lowercase().str.replace_all(r"\S*\d\S*|\W", "").n_unique() > 4_000


def test_unlabelled_declarations_have_no_codes(tmp_path):
    write_unlabelled(tmp_path / "new.csv")
    table = read_table(tmp_path / "new.csv")
    assert (len(table), table.has("hs_code"), table.column("description").null_count()) == (30, False, 1)
