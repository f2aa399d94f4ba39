"""A packaged model that answers with the text in a picture."""

import numpy as np
import polars as pl

from ..data.cells import blank_cells
from ..families import Ranking
from ..training.calibration import Curve, Sample, signals
from .model import STATUSES, Guess, Manifest, Model


class Transcriber(Model):
    def guess(self, rows: pl.DataFrame) -> Guess:
        texts, certainties = self.task.best_guesses(self.family, rows)
        length, kinds = texts.str.len_chars().to_numpy().astype(np.float64), rows["text"].to_numpy()
        two_ways = np.column_stack([certainties, 1 - certainties])
        return Guess(
            Ranking(np.zeros(two_ways.shape, np.int32), two_ways),
            np.column_stack([np.log1p(length), kinds == "code", kinds == "number"]),
            meaningful=length > 0,
            paths=pl.DataFrame({"kind": rows["text"], "read": texts}).select(pl.concat_list(pl.all()))[:, 0],
        )

    def _assess(self, guess: Guess, manifest: Manifest) -> pl.DataFrame:
        confidence = manifest.leaf.confidence(signals(guess.ranking, guess.clues)) * guess.meaningful
        predicted = self._paths(guess).list.last()
        return pl.DataFrame(
            {
                "predicted": predicted,
                "confidence": confidence.round(4),
                "status": STATUSES[manifest.leaf.accepts(confidence).astype(np.uint32)],
                **dict.fromkeys(["predicted_2", "predicted_3", "sure_of"], blank_cells(len(predicted))),
                "familiarity": np.ones(len(predicted)),
                "top_confidence": confidence,
            }
        )

    def _paths(self, guess: Guess) -> pl.Series:
        assert guess.paths is not None
        return guess.paths

    def _calibrated(self, holdout: pl.DataFrame, guess: Guess) -> Manifest:
        read, typed = map(self.task.comparable, (pl.lit(self._paths(guess).list.last()), pl.col("label")))
        correct = holdout.select(read == typed).to_series().to_numpy().astype(bool)
        sample = Sample(signals(guess.ranking, guess.clues), correct, holdout["group"].to_numpy())
        leaf = Curve.fit(sample, guess.meaningful, self.manifest.precision)
        return self.manifest.model_copy(update={"leaf": leaf})
