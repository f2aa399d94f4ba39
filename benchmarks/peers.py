"""What a user would pick instead of douane to classify texts, and how answers are scored."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

HAN = re.compile("[\u4e00-\u9fff]")
WORD = re.compile(r"\w+")
LABEL_PREFIX = "__label__"


class Answers(NamedTuple):
    labels: NDArray[Any]
    """Rows x 3, best first."""
    confidence: NDArray[np.floating]

    def score(self, truth: list[str]) -> dict[str, float]:
        hits = self.labels == np.asarray(truth)[:, None]
        return {
            "top1": float(hits[:, 0].mean()),
            "top3": float(hits.any(axis=1).mean()),
            "accepted": accepted_share(hits[:, 0], self.confidence),
        }


Predictor = Callable[[list[str]], Answers]


def accepted_share(
    right: NDArray[np.bool_], confidence: NDArray[np.floating], precision: float = 0.95
) -> float:
    """The largest share of these rows that some threshold answers at that precision."""
    answered = np.arange(1, len(right) + 1)
    precise = np.cumsum(right[np.argsort(-confidence)]) / answered >= precision
    return float(answered[precise].max(initial=0) / len(right))


def svm(texts: list[str], labels: list[str]) -> Predictor:
    """TF-IDF over word and character n-grams under scikit-learn's linear SVM."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union
    from sklearn.svm import LinearSVC

    chinese = _mostly_chinese(texts)
    shared = {"sublinear_tf": True, "dtype": np.float32}
    features = make_union(
        TfidfVectorizer(
            tokenizer=_words, token_pattern=None, ngram_range=(1, 2), min_df=2 if chinese else 1, **shared
        ),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 2) if chinese else (3, 5), min_df=2, **shared),
    )
    model = LinearSVC(C=0.5).fit(features.fit_transform(texts), labels)
    # In this layout the sparse product need not copy the weights at every call.
    model.coef_ = np.asfortranarray(model.coef_, dtype=np.float32)

    def predict(texts: list[str]) -> Answers:
        best, margins = [], []
        for start in range(0, len(texts), 2000):
            scores = model.decision_function(features.transform(texts[start : start + 2000]))
            order = np.argsort(-scores, axis=1)[:, :3]
            top = np.take_along_axis(scores, order, axis=1)
            best.append(model.classes_[order])
            margins.append(top[:, 0] - top[:, 1])
        return Answers(np.concatenate(best), np.concatenate(margins))

    return predict


def fasttext_subwords(texts: list[str], labels: list[str], kept: Path) -> Predictor:
    """fastText with word pairs and subwords. It is trained only if the file `kept` does not hold it yet."""
    import fasttext

    classes = sorted(set(labels))
    if not kept.exists():
        positions = {label: position for position, label in enumerate(classes)}
        shortest, longest = (1, 2) if _mostly_chinese(texts) else (3, 5)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            for row in np.random.default_rng(0).permutation(len(texts)):
                print(f"{LABEL_PREFIX}{positions[labels[row]]}", *_words(texts[row]), file=file)
            file.flush()
            trained = fasttext.train_supervised(
                file.name,
                epoch=50,
                lr=1.0,
                dim=100,
                wordNgrams=2,
                minn=shortest,
                maxn=longest,
                thread=2,
                verbose=0,
            )
        draft = kept.with_suffix(".draft")
        trained.save_model(str(draft))
        draft.replace(kept)
    model = fasttext.load_model(str(kept))
    names = {f"{LABEL_PREFIX}{position}": label for position, label in enumerate(classes)}

    def predict(texts: list[str]) -> Answers:
        found, probabilities = model.predict([" ".join(_words(text)) for text in texts], k=3)
        # It leaves out labels of negligible probability, so a row may have fewer than three.
        best = [[names[label] for label in (row * 3)[:3]] for row in found]
        return Answers(np.array(best), np.array([row[0] for row in probabilities]))

    return predict


def _words(text: str) -> list[str]:
    import rjieba

    text = text.lower()
    return WORD.findall(" ".join(rjieba.cut(text)) if HAN.search(text) else text)


def _mostly_chinese(texts: list[str]) -> bool:
    return bool(np.mean([bool(HAN.search(text)) for text in texts[:2000]]) > 0.5)
