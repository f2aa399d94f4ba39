"""An in-toto statement of SLSA provenance, in a DSSE envelope signed with the ledger's key."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ..files import canonical
from .keys import is_signed, public_key
from .ledger import Entry

FORMAT = 1
"""Of the bundle."""
PAYLOAD_TYPE = "application/vnd.in-toto+json"
PREDICATE_TYPE = "https://slsa.dev/provenance/v1"
BUILD_TYPE = "urn:douane:retrain:1"


@dataclass(frozen=True)
class Claim:
    """What an attestation says."""

    format: int
    model: str
    version: int
    ledger_head: str
    files: dict[str, str]
    is_signed: bool


def _to_sign(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def attest(lineage: dict[str, Any], files: Mapping[str, str], head: Entry, key: Ed25519PrivateKey) -> bytes:
    from google.protobuf.json_format import MessageToDict
    from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
    from in_toto_attestation.v1.statement import Statement

    subjects = [ResourceDescriptor(name, digest={"sha256": sha256}).pb for name, sha256 in files.items()]
    statement = Statement(subjects, PREDICATE_TYPE, _provenance(lineage, head))
    statement.validate()
    payload = canonical(MessageToDict(statement.pb))
    signature = {"keyid": public_key(key), "sig": b64encode(key.sign(_to_sign(payload))).decode()}
    return canonical(
        {"payloadType": PAYLOAD_TYPE, "payload": b64encode(payload).decode(), "signatures": [signature]}
    )


def _provenance(lineage: dict[str, Any], head: Entry) -> dict[str, Any]:
    sources = {
        f"batch/{batch['batch']}/{batch['file']}": batch["sha256"] for batch in lineage["snapshot"]["batches"]
    }
    sources |= {
        f"parent/{lineage['model']}@{p['version']}": p["model_sha256"] for p in lineage["parents"][:1]
    }
    for family in lineage["families"].values():
        sources |= {f"pretrained/{name}": sha256 for name, sha256 in family["pretrained"].items()}
    sources["code/douane"] = lineage["code"]["sha256"]
    return {
        "buildDefinition": {
            "buildType": BUILD_TYPE,
            "externalParameters": {name: lineage[name] for name in ("model", "version", "settings")},
            "internalParameters": {
                "bundleFormat": FORMAT,
                "ledgerHead": head.hash,
                **{name: lineage[name] for name in ("families", "fingerprint", "seed")},
            },
            "resolvedDependencies": [
                {"name": name, "digest": {"sha256": sha256}} for name, sha256 in sources.items()
            ],
        },
        "runDetails": {
            "builder": {"id": f"pkg:pypi/douane@{lineage['code']['version']}"},
            "metadata": {"invocationId": lineage["prefect_run"] or "", "finishedOn": lineage["trained_at"]},
        },
    }


def read_claim(envelope: bytes, public: str) -> Claim:
    """Raises whatever a malformed envelope leads to."""
    fields = json.loads(envelope)
    payload = b64decode(fields["payload"])
    statement = json.loads(payload)
    build = statement["predicate"]["buildDefinition"]
    return Claim(
        format=int(build["internalParameters"]["bundleFormat"]),
        model=str(build["externalParameters"]["model"]),
        version=int(build["externalParameters"]["version"]),
        ledger_head=str(build["internalParameters"]["ledgerHead"]),
        files={str(subject["name"]): subject["digest"]["sha256"] for subject in statement["subject"]},
        is_signed=fields["payloadType"] == PAYLOAD_TYPE
        and is_signed(public, _to_sign(payload), b64decode(fields["signatures"][0]["sig"]).hex()),
    )
