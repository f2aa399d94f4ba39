"""`douane search` on Abt-Buy, alone and padded with synthetic offers, against exact TF-IDF search.

python -m benchmarks.search [--rows 1000000] [--family overlap]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from benchmarks.matching import MATCH, SETS
from benchmarks.sets import DATA
from benchmarks.tools import Record, Stopwatch, Workspace, report
from douane.components.features.text_index import TextIndex

ABT_BUY = DATA / SETS["abt-buy"]
TOP = 10
PEERS = {"words": {}, "letter triples": {"analyzer": "char_wb", "ngram_range": (3, 3)}}


def padding(offers: pl.Series, count: int) -> pl.Series:
    """Synthetic offers: the start of one real offer and the end of another, with other digits."""
    random, words = np.random.default_rng(0), offers.str.split(" ")
    start, end = (words[random.integers(len(words), size=count)] for _ in range(2))
    mixed = pl.DataFrame({"text": start.list.head(4).list.concat(end.list.slice(4)).list.join(" ")})
    digits = list("0123456789")
    blocks = (
        block["text"].str.replace_many(digits, list(random.permutation(digits)))
        for block in mixed.iter_slices(200)
    )
    return pl.concat([offers.clear(), *blocks])


def recall(truth: pl.DataFrame, left: pl.Series, right: pl.Series) -> str:
    found = pl.DataFrame({"left": left, "right": right}).join(truth, on=["left", "right"])
    return f"{found['left'].n_unique() / truth['left'].n_unique():.1%}"


def exact(questions: pl.Series, entries: pl.Series, truth: pl.DataFrame, terms: str) -> Record:
    with Stopwatch() as indexing:
        vectorizer = TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **PEERS[terms])
        by_term = vectorizer.fit_transform(entries).T.tocsr()
    with Stopwatch() as asking:
        found = sp_matmul_topn(vectorizer.transform(questions), by_term, top_n=TOP, n_threads=-1).tocoo()
    share = recall(truth, questions[found.row], entries[found.col])
    return _record(f"Exact TF-IDF, {terms}", share, indexing.seconds, len(questions) / asking.seconds)


def ours(workspace: Workspace, questions: pl.Series, entries: pl.Series, truth: pl.DataFrame) -> list[Record]:
    asked, listed, out = (workspace.folder.with_suffix(f".{name}.csv") for name in ("asked", "listed", "out"))
    questions.to_frame("left").write_csv(asked)
    entries.to_frame("right").write_csv(listed)
    seconds = []
    for _ in range(2):
        workspace.run("search", asked, "--catalogue", listed, "--out", out)
        seconds.append(workspace.seconds)
    answers = pl.read_csv(out, infer_schema=False)
    index = TextIndex(
        max(workspace.folder.glob(".douane/cache/catalogues/*"), key=lambda path: path.stat().st_mtime)
    )
    with Stopwatch() as asking:
        found = index.nearest(questions, TOP)
    alone = recall(truth, questions[found["position"]], entries[found["found"]])
    judged = recall(truth, answers["left"], answers["catalogue_right"])
    return [
        _record("The index alone", alone, seconds[0] - seconds[1], len(questions) / asking.seconds),
        _record(
            "`douane search`, start to end", judged, seconds[0] - seconds[1], len(questions) / seconds[1]
        ),
    ]


def _record(method: str, share: str, indexing: float, speed: float) -> Record:
    return {"Method": method, "Found in ten": share, "Indexing, s": round(indexing), "rows_per_second": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[0, 1_000_000], help="pad the catalogue to these"
    )
    parser.add_argument("--family", default="overlap")
    options = parser.parse_args()
    files = {path.name: pl.read_csv(path, infer_schema=False) for path in sorted(ABT_BUY.glob("*.csv*"))}
    offers = pl.concat(files.values())["right"].unique(maintain_order=True)
    # Only the test file's matches: the champion has learned the training file's.
    truth = files["test.csv"].filter(label="1")
    questions = pl.concat(files.values())["left"].unique(maintain_order=True)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder, "pairs"), ["--from", str(ABT_BUY / "train.csv.gz"), *MATCH])
        workspace.run("retrain", "--family", options.family)
        for rows in options.rows:
            entries = pl.concat([offers, padding(offers, max(rows - len(offers), 0))]).shuffle(seed=0)
            records = ours(workspace, questions, entries, truth)
            records += [exact(questions, entries, truth, terms) for terms in PEERS]
            report([{"rows": len(entries), **record} for record in records], f"search-{len(entries)}")


if __name__ == "__main__":
    main()
