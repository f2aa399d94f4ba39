"""The three sets of products, with the label's words taken out of their texts, in folds."""

import re
from collections.abc import Iterator

import polars as pl

from benchmarks.sets import DATA
from douane.components.data import reviews, split
from douane.components.families import Dataset

FOLDS = 5
BRANDS = r"(?i)ben\s*(&|and|n)\s*jerry\S*|b\s*&\s*j\S*|h[aä]+g[ae]n\S*|da[zs]+\b|breyer\S*|talenti\S*"


def _labelled(rows: pl.DataFrame, label: str, key: str) -> pl.DataFrame:
    rows = rows.with_columns(label=label, path=pl.concat_list(label), group=split.hashed(rows[key]))
    sources = [name for name in ("text", "reviews", "image") if name in rows]
    return rows.select(*sources, "path", "label", "group", fold=pl.col("group") % FOLDS)


def icecream() -> pl.DataFrame:
    """The brand of 241 products."""
    folder = DATA / "icecream"
    remarks = pl.read_csv(folder / "reviews.csv.gz").select(
        pl.col("stars").cast(float), id="product_id", review=pl.col("text").str.replace_all(BRANDS, " ")
    )
    text = pl.concat_str("name", "description", "ingredients", separator=" ", ignore_nulls=True)
    rows = pl.read_csv(folder / "products.csv").with_columns(
        id="product_id",
        text=text.str.replace_all(BRANDS, " "),
        image=f"{folder}/images/" + pl.col("product_id") + ".jpg",
    )
    return _labelled(rows.join(reviews.by_product(remarks), "id", maintain_order="left"), "brand", "id")


def amazon_in() -> pl.DataFrame:
    """The third level of 1,351 products' categories. Variants, which share their reviews, share a fold."""
    rows = pl.read_csv(DATA / "amazon-in" / "products.csv.gz", infer_schema=False).drop_nulls(
        ["level3", "review_text"]
    )

    def masked(*columns: str) -> pl.Series:
        texts = rows.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series()
        words = (re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", label) for label in rows["level3"])
        patterns = ("|".join(re.sub(r"(ies|es|s|y)$", "", word) for word in label) for label in words)
        return pl.Series(
            re.sub(rf"(?i)\b({pattern})(ies|es|e|s|y)?\b", " ", text)
            for pattern, text in zip(patterns, texts, strict=True)
        )

    rows = rows.with_columns(
        text=masked("title", "about_product"),
        reviews=reviews.from_cells(masked("review_titles", "review_text")),
    )
    return _labelled(rows, "level3", "review_text")


def myntra() -> pl.DataFrame:
    """The article type. Its one fold is the test file."""
    parts = []
    for name, fold in (("train.csv.gz", None), ("test.csv", 0)):
        rows = pl.read_csv(DATA / "myntra" / name, infer_schema=False).with_columns(
            text=pl.col("text_masked").fill_null(""), image=f"{DATA}/myntra/images/" + pl.col("id") + ".jpg"
        )
        parts.append(_labelled(rows, "level3", "id").with_columns(fold=pl.lit(fold, pl.UInt64)))
    return pl.concat(parts)


SETS = {"icecream": icecream, "amazon-in": amazon_in, "myntra": myntra}


def folds(rows: pl.DataFrame) -> Iterator[tuple[Dataset, pl.DataFrame]]:
    """What to learn from, and what to test on. With no validation rows, nothing stops early."""
    for fold in rows["fold"].drop_nulls().unique().sort():
        train = rows.filter(pl.col("fold").ne_missing(fold))
        yield Dataset(train, train.clear(), train.clear()), rows.filter(fold=fold)
