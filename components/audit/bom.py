"""A version as a CycloneDX ML-BOM: its model card, and the data, weights and packages behind it."""

from typing import Any

from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model import model_card as card
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from ..settings import SOURCES

LIMITATIONS = [
    "Its figures come from a holdout of the deliveries that it learned from. Other goods may score lower.",
    "It can only answer with labels that it has met, and has learned whatever mistakes those labels had.",
    "An answer whose status is `review` is a best guess, for a person to check.",
]


def ml_bom(lineage: dict[str, Any]) -> bytes:
    name, model = lineage["model"], ComponentType.MACHINE_LEARNING_MODEL
    subject = _hashed(model, name, lineage["model_sha256"], str(lineage["version"]))
    subject.model_card = _card(lineage)
    subject.properties.update(
        Property(name=f"douane:{field}", value=value)
        for field, value in {
            "fingerprint": lineage["fingerprint"],
            "decision": lineage["gate"]["decision"],
        }.items()
    )
    pretrained = {
        source: sha256
        for family in lineage["families"].values()
        for source, sha256 in family["pretrained"].items()
    }
    parts = [
        *(
            _hashed(ComponentType.DATA, b["file"], b["sha256"], b["batch"])
            for b in lineage["snapshot"]["batches"]
        ),
        *(
            _hashed(model, name, parent["model_sha256"], str(parent["version"]))
            for parent in lineage["parents"]
        ),
        *(_hashed(model, source, sha256) for source, sha256 in pretrained.items()),
        *(_package(package, version) for package, version in lineage["packages"].items()),
    ]
    bom = Bom(components=parts)
    bom.metadata.component = subject
    bom.register_dependency(subject, parts)
    return JsonV1Dot6(bom).output_as_string(indent=1).encode()


def _hashed(kind: ComponentType, name: str, sha256: str, version: str | None = None) -> Component:
    hashes = [HashType(alg=HashAlgorithm.SHA_256, content=sha256)]
    return Component(
        type=kind, name=name, version=version, hashes=hashes, bom_ref=f"{name}@{version or sha256}"
    )


def _package(name: str, version: str) -> Component:
    purl = PackageURL("pypi", name=name, version=version)
    return Component(name=name, version=version, purl=purl, bom_ref=str(purl))


def _card(lineage: dict[str, Any]) -> card.ModelCard:
    settings = lineage["settings"]
    inputs = [name for name in ("text", *SOURCES) if settings.get(name)]
    return card.ModelCard(
        model_parameters=card.ModelParameters(
            approach=card.Approach(type=card.MachineLearningApproach.SUPERVISED),
            task=settings["task"],
            architecture_family=lineage["family"],
            inputs=[card.InputOutputMLParameters(format=kind) for kind in inputs],
            outputs=[card.InputOutputMLParameters(format="label")],
        ),
        quantitative_analysis=card.QuantitativeAnalysis(
            performance_metrics=[
                card.PerformanceMetric(type=metric, value=f"{value:.10g}", slice_="holdout")
                for metric, value in lineage["metrics"].items()
                if metric != "training_rows"
            ]
        ),
        considerations=card.Considerations(technical_limitations=LIMITATIONS),
    )
