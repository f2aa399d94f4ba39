"""hft-bert beside the transformers Trainer and pipeline, on the same encoder, rows and batch size.

python -m benchmarks.hft_speed [--set NAME] [--rows N] [--epochs N]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.sets import SETS
from benchmarks.tools import Stopwatch, hits, report
from douane.components.families import Context, Dataset
from douane.components.families.hft_bert import HftBert, HftBertSettings
from douane.components.features.pretrained import fetch
from douane.components.training.encoders import SMALL_ENGLISH
from douane.components.training.hardware import has_bf16

BATCH_SIZE, MAX_TOKENS = 32, 64
PREDICTED_ROWS = 1000


def trainer(dataset: Dataset, epochs: int, folder: Path) -> tuple[Any, Any, Stopwatch]:
    """As the transformers manual has it, with bf16, padding by batch, and a rate that suits MiniLM."""
    pretrained, classes = fetch(SMALL_ENGLISH), dataset.train["label"].unique().sort().to_list()
    tokenizer = pretrained.load(transformers.AutoTokenizer, model_max_length=MAX_TOKENS)
    transformers.set_seed(0)
    model = pretrained.load(
        transformers.AutoModelForSequenceClassification, id2label=dict(enumerate(classes))
    )
    rows = [
        {**tokenizer(text, truncation=True), "label": classes.index(label)}
        for text, label in dataset.train.select("text", "label").rows()
    ]
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH_SIZE,
        num_train_epochs=epochs,
        learning_rate=1e-4,
        warmup_steps=0.06,
        bf16=has_bf16("cpu"),
        use_cpu=True,
        save_strategy="no",
        disable_tqdm=True,
    )
    with Stopwatch() as watch:
        transformers.Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer).train()
    model.save_pretrained(folder)
    return folder, tokenizer, watch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=["kcs-rulings", "mwpd2020"], default="mwpd2020")
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    rows, test = (
        SETS[options.set].train_rows().sample(options.rows + 400, seed=0, shuffle=True),
        SETS[options.set].test_rows(),
    )
    dataset, test = Dataset(rows[400:], rows[:400], rows.clear()), test.sample(PREDICTED_ROWS, seed=0)
    texts, truth, records = test["text"].to_list(), test["label"].to_numpy(), []

    def record(name: str, count: int, watch: Stopwatch, top1: float | None = None) -> None:
        records.append({"What": name, "rows_per_second": count / watch.seconds, "top1": top1})

    with tempfile.TemporaryDirectory() as name:
        shown = options.rows * options.epochs
        folder, tokenizer, watch = trainer(dataset, options.epochs, Path(name, "trainer"))
        record("Trainer.train", shown, watch)

        # The curve's points are evenly spread, so the steps between two of them are known.
        steps, settings = (
            Stopwatch(),
            HftBertSettings(flat=True, epochs=options.epochs, batch_size=BATCH_SIZE),
        )

        def time_steps(point: int, metrics: Any) -> None:
            if "leaves_loss" in metrics and point in (0, 19):
                steps.stop() if point else steps.start()

        with Stopwatch() as watch:
            model = HftBert.fit(
                dataset, settings, Context(Path(name), Path(name), accelerator="cpu", report=time_steps)
            )
        record("hft-bert, steps and validation", int(shown * 0.95), steps)
        record("hft-bert, whole fit with loading and export", shown, watch)

        for title, dtype, size in [
            ("pipeline, defaults", torch.float32, 1),
            ("pipeline, batches of 32", torch.float32, 32),
            ("pipeline, batches of 32, bf16", torch.bfloat16, 32),
        ]:
            classify = transformers.pipeline(
                "text-classification", str(folder), tokenizer=tokenizer, dtype=dtype, device="cpu"
            )
            classify(texts[:64], batch_size=size, truncation=True)
            with Stopwatch() as watch:
                answers = classify(texts, batch_size=size, truncation=True)
            record(title, len(texts), watch, float(np.mean([answer["label"] for answer in answers] == truth)))

    model.predict(test[:64])
    with Stopwatch() as watch:
        top1 = float(hits(model, test).mean())
    record(f"hft-bert, {'int8' if model.provenance.steps['int8'] else 'fp32'}", len(texts), watch, top1)
    report(records, f"hft-speed-{options.set}")


if __name__ == "__main__":
    main()
