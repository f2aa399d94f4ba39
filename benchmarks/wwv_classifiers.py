"""The paper's classifiers on the same Word2Vec vectors, and frozen BERT under the cascade.

These are no families, so they run on the family's parts instead of through `retrain`. It needs xgboost.

python -m benchmarks.wwv_classifiers [--folds K] [--whole]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.tools import report
from benchmarks.wwv_paper import BERT, SMALL_ZH
from benchmarks.wwv_tools import ZH, Part, corpora, means, scores, word_features
from douane.components.families.wwv_forest import Settings
from douane.components.families.wwv_forest.growth import Rows, grow_cascade
from douane.components.features.algebra import unit
from douane.components.features.pretrained import fetch
from douane.components.training.hardware import has_bf16
from douane.components.training.pace import Pace


def cascade(train: Rows, test: Rows) -> np.ndarray:
    """One layer, as no rows are kept back for validation."""
    nothing = Rows(*(column[:0] for column in train))
    return grow_cascade(train, nothing, Settings(), 0, Pace()).predict(test.features).classes[:, 0]


def peers() -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import SVC
    from xgboost import XGBClassifier

    # The vectors have length 1, which the default C would regularise far too strongly.
    return {
        "SVM": SVC(C=10),
        "softmax": LogisticRegression(C=30, max_iter=500),
        "logistic regression": OneVsRestClassifier(LogisticRegression(C=30, max_iter=500)),
        "XGBoost": XGBClassifier(),
    }


def frozen_bert(texts: pl.Series) -> np.ndarray:
    """The mean of the last layer's token vectors."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    weights = fetch(str(BERT["encoder"]))
    dtype = torch.bfloat16 if has_bf16("cpu") else torch.float32
    tokenizer, model = weights.load(AutoTokenizer), weights.load(AutoModel, dtype=dtype)
    vectors = []
    with torch.no_grad():
        for start in range(0, len(texts), 32):
            batch = tokenizer(
                list(texts[start : start + 32]), padding=True, truncation=True, return_tensors="pt"
            )
            tokens = model(**batch).last_hidden_state.float() * batch["attention_mask"][..., None]
            vectors.append(tokens.sum(dim=1).numpy())
    return unit(np.concatenate(vectors))


def measure(tables: tuple[pl.DataFrame, pl.DataFrame]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        train, test = word_features(*corpora(ZH, Path(folder), *tables))
    answers = {name: peer.fit(*train[:2]).predict(test.features) for name, peer in peers().items()}
    answers["cascade"] = cascade(train, test)
    bert = [
        rows._replace(features=frozen_bert(table["text"]))
        for rows, table in zip((train, test), tables, strict=True)
    ]
    answers["cascade on frozen BERT"] = cascade(*bert)
    return [{"Model": name, **scores(test.labels, predicted)} for name, predicted in answers.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=0, help="cross-validate on the training file")
    parser.add_argument("--whole", action="store_true", help="use all of zh-products in place of a sample")
    options = parser.parse_args()
    part = Part(ZH) if options.whole else SMALL_ZH
    report(means([run for split in part.splits(options.folds) for run in measure(split)]), "wwv-classifiers")


if __name__ == "__main__":
    main()
