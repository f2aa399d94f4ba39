import base64
import hashlib
import json
import random
import zipfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from douane.components.audit.attestation import attest
from douane.components.audit.bundle import write_zip
from douane.components.audit.keys import public_key, signing_key
from douane.components.audit.ledger import parse
from douane.components.audit.unbundle import verify_bundle
from tests.audit.story import changed, flipped, problems, rechained, verify
from tests.site import Site, declarations


@pytest.fixture(scope="module")
def exported(trained_once, tmp_path_factory):
    return trained_once("audit", "export", "code", "--out", tmp_path_factory.mktemp("bundle") / "code.zip")


@pytest.fixture
def members(exported):
    with zipfile.ZipFile(exported["out"]) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def auditor(tmp_path):
    """Has no workspace."""
    return Site(tmp_path / "nowhere")


def packed(members, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return path


def signed_again(members, path, key, edit):
    def swap(record):
        record.update({"public_key": public_key(key)} if record["kind"] == "key" else {})
        edit(record)

    members = members | {"ledger.jsonl": rechained(members["ledger.jsonl"], swap, key)}
    del members["attestation.json"]
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    head = parse(members["ledger.jsonl"])[-1]
    members["attestation.json"] = attest(json.loads(members["lineage.json"]), digests, head, key)
    write_zip(path, members, {}, key)
    return path


def test_a_bundle_verifies_with_no_workspace_and_shows_its_origin_only_to_a_key(exported, auditor):
    alone, keyed = (
        verify(auditor, exported["out"]),
        verify(auditor, exported["out"], "--key", exported["key"]),
    )

    assert (alone["ok"], alone["origin"], keyed["ok"], keyed["origin"]) == (True, False, True, True)
    assert "not for origin" in alone["conclusion"]
    assert "the gate's verdict" in keyed["checked"][-1]


def test_a_bundle_holds_no_private_key_and_no_declaration_unless_asked(
    trained_once, members, auditor, tmp_path
):
    [secret] = [path.read_bytes() for path in trained_once.workspace.ledger.keys.iterdir()]
    texts = [text.encode() for text in declarations(2000)["text"].head(50)]
    everything = b"".join(members.values())
    assert not any(content in everything for content in [secret, *texts])

    trained_once("audit", "export", "code@1", "--out", tmp_path / "data.zip", "--with-data")

    with zipfile.ZipFile(tmp_path / "data.zip") as archive:
        [original] = [name for name in archive.namelist() if name.startswith("data/")]
        assert texts[0] in archive.read(original)
    assert verify(auditor, tmp_path / "data.zip")["ok"]


def test_a_file_that_is_changed_dropped_or_added_is_named(members, auditor, tmp_path):
    def found(files):
        return problems(auditor, packed(files.items(), tmp_path / "other.zip"))

    for name in members:
        assert name in found(members | {name: flipped(members[name])})
        assert name in found({other: content for other, content in members.items() if other != name})
    assert "model/extra.py has been added" in found(members | {"model/extra.py": b""})
    shorter = b"".join(members["ledger.jsonl"].splitlines(keepends=True)[:-1])
    assert "cut off" in found(members | {"ledger.jsonl": shorter})


def test_no_byte_of_the_zip_can_change_unseen(exported, tmp_path):
    content = Path(exported["out"]).read_bytes()
    ends = [*range(0, 60, 2), *range(len(content) - 400, len(content), 7)]
    for at in ends + random.Random(0).sample(range(len(content)), 20):
        (tmp_path / "other.zip").write_bytes(flipped(content, at))
        assert verify_bundle(tmp_path / "other.zip").problems, at


def test_a_bundle_signed_again_with_another_key_is_consistent_but_not_ours(
    exported, members, auditor, tmp_path
):
    forged = signed_again(members, tmp_path / "forged.zip", Ed25519PrivateKey.generate(), lambda record: None)

    report = verify(auditor, forged)
    assert (report["ok"], report["origin"]) == (True, False)
    assert "another key than yours" in problems(auditor, forged, "--key", exported["key"])


def test_even_the_keys_holder_cannot_swap_the_model_or_the_verdict(
    trained_once, exported, members, auditor, tmp_path
):
    key = signing_key(trained_once.workspace.ledger.keys, exported["key"])

    def lie(record):
        record.update({"decision": "held"} if record["kind"] == "version" else {})

    assert "its outcomes give promoted" in problems(
        auditor, signed_again(members, tmp_path / "a.zip", key, lie)
    )
    swapped = members | {"model/vocabulary.npy": flipped(members["model/vocabulary.npy"])}
    swapped = signed_again(swapped, tmp_path / "b.zip", key, lambda record: None)
    assert "The model of code@1 is not what the ledger recorded" in problems(auditor, swapped)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("extra", "name"),
    [
        (("../escaped", b"x"), "leads outside"),
        (("/escaped", b"x"), "leads outside"),
        (("model\\..\\..\\escaped", b"x"), "leads outside"),
        (("ledger.jsonl", b"x"), "two files named"),
        (("zeros", bytes(2**22)), "times its size"),
    ],
    ids=["parent", "absolute", "backslash", "twice", "bomb"],
)
def test_a_hostile_zip_is_refused_before_anything_is_read(extra, name, auditor, tmp_path):
    hostile = packed([("ledger.jsonl", b""), extra], tmp_path / "hostile.zip", zipfile.ZIP_DEFLATED)

    assert name in problems(auditor, hostile)
    assert list(tmp_path.iterdir()) == [hostile]


def test_what_is_no_bundle_is_said_to_be_none(auditor, tmp_path):
    (tmp_path / "text.zip").write_text("hello")
    assert "not a zip file" in problems(auditor, tmp_path / "text.zip")
    assert "There is no file" in auditor.refusal("audit", "verify", tmp_path / "absent.zip")


def test_a_changed_model_is_not_exported(trained):
    with changed(trained.root / "models/code/1/model/vocabulary.npy", flipped):
        assert "has been changed" in trained.refusal(
            "audit", "export", "code", "--out", trained.files / "a.zip", code=1
        )
    assert not (trained.files / "a.zip").exists()


def test_the_attestation_passes_in_totos_validators(exported, members):
    from google.protobuf.json_format import Parse, ParseDict
    from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
    from in_toto_attestation.v1 import statement_pb2
    from in_toto_attestation.v1.statement import Statement

    envelope = json.loads(members["attestation.json"])
    payload = base64.b64decode(envelope["payload"])

    Statement.copy_from_pb(Parse(payload, statement_pb2.Statement())).validate()
    provenance = ParseDict(json.loads(payload)["predicate"], Provenance())

    assert provenance.build_definition.resolved_dependencies[0].name.endswith("first.csv")
    signed = b"DSSEv1 28 application/vnd.in-toto+json " + str(len(payload)).encode() + b" " + payload
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(exported["key"]))
    key.verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)


def test_the_ml_bom_passes_cyclonedxs_validator(members):
    from cyclonedx.schema import SchemaVersion
    from cyclonedx.validation.json import JsonStrictValidator

    validator, text = JsonStrictValidator(SchemaVersion.V1_6), members["ml-bom.cdx.json"].decode()

    assert validator.validate_str(text) is None
    assert validator.validate_str(text.replace("machine-learning-model", "oracle")) is not None
    bom = json.loads(text)
    assert bom["metadata"]["component"]["modelCard"]["modelParameters"]["architectureFamily"] == "linear"
    assert {"first.csv", "polars"} <= {part["name"] for part in bom["components"]}
