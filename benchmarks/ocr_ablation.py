"""What each part of certificate-ocr adds, on SROIE's lines. All variants share one frozen backbone.

python -m benchmarks.ocr_ablation [--train-receipts N] [--test-receipts N] [--part test|validation]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx

from benchmarks.receipts import error_rate, receipt_lines, receipts
from benchmarks.tools import Record, Stopwatch, report
from douane.components.families import Context, Dataset
from douane.components.families.certificate_ocr import CertificateOcr
from douane.components.features.blocks import map_threads
from douane.components.features.recognition import Recogniser, open_line, pretrained_recogniser

PLAIN = {"distillation": False, "guided": False, "minimal_dictionary": False}
VARIANTS = {
    "CRNN, from scratch": PLAIN | {"network": "crnn"},
    "SVTR, CTC alone": PLAIN,
    "+ guided CTC": PLAIN | {"guided": True},
    "+ mutual distillation": {"minimal_dictionary": False},
    "+ minimal dictionary": {"minimal_dictionary": True},
}
VALIDATION_RECEIPTS = 6


def parameters(graph: bytes) -> int:
    return sum(int(np.prod(tensor.dims)) for tensor in onnx.load_from_string(graph).graph.initializer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train-receipts", type=int, default=50)
    parser.add_argument("--test-receipts", type=int, default=40)
    parser.add_argument("--part", choices=["test", "validation"], default="test")
    options = parser.parse_args()
    known, pretrained = receipts("train"), pretrained_recogniser()[0]
    scored = receipts("test") if options.part == "test" else known.reverse()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = receipt_lines(known.slice(VALIDATION_RECEIPTS, options.train_receipts), folder)
        dataset = Dataset(train, receipt_lines(known.head(VALIDATION_RECEIPTS), folder), train.clear())
        test = receipt_lines(scored.head(options.test_receipts), folder)
        features = map_threads(lambda path: pretrained.features(open_line(path)), test["image"].to_list())

        def record(title: str, recogniser: Recogniser, seconds: float | None) -> Record:
            read = map_threads(lambda line: recogniser.transcribe(line, "text")[0], features)
            return {
                "Head": title,
                "Parameters": f"{parameters(recogniser.heads['text'].graph):,}",
                "Lines wrong": f"{error_rate(read, test['label']):.1%}",
                "fit_seconds": seconds,
            }

        records = [record("Pretrained SVTR", pretrained, None)]
        for number, (title, settings) in enumerate(VARIANTS.items()):
            (scratch := folder / str(number)).mkdir()
            context = Context(scratch, folder / "cache", task="read")
            with Stopwatch() as watch:
                model = CertificateOcr.fit(dataset, CertificateOcr.Settings(**settings), context)
            records.append(record(title, model.recogniser, watch.seconds))
    print(f"{train.height:,} lines trained, {test.height:,} scored.")
    print(f"The backbone has {parameters(pretrained.backbone):,} parameters.")
    report(records, f"ocr-ablation-{options.part}")


if __name__ == "__main__":
    main()
