import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from douane.components.audit.keys import public_key, signing_key
from douane.components.audit.records import AliasMoved
from tests.audit.story import changed, flipped, problems, rechained, verify
from tests.site import declarations


def on_lines(change):
    return lambda ledger: b"".join(change(ledger.splitlines(keepends=True)))


def flatter(record):
    if record["kind"] == "version":
        record["metrics"]["accuracy"] = 0.123


def test_an_untouched_workspace_passes_and_only_a_key_shows_its_origin(trained, tmp_path):
    before = trained.workspace.ledger.path.read_bytes()
    (tmp_path / "key.txt").write_text(trained.attempt("audit", "key")[1])

    alone, keyed = verify(trained), verify(trained, "--key", tmp_path / "key.txt")

    assert (alone["ok"], alone["origin"], keyed["ok"], keyed["origin"]) == (True, False, True, True)
    assert "not for origin" in alone["conclusion"]
    assert trained.workspace.ledger.path.read_bytes() == before
    assert "neither a public key" in trained.refusal("audit", "verify", "--key", "")


def test_a_changed_byte_in_anything_stored_is_named(trained):
    trained.predict(declarations(5))
    trained("audit", "seal")
    named = {
        "data/*/original/first.csv": "The original file of batch",
        "data/*/*/rows.parquet": "The reading of batch",
        "models/code/1/model/family/votes.npy": "The model code@1",
        "models/code/1/evidence/outcomes.parquet": "The evidence for code@1",
        "predictions/*.jsonl": "The prediction log",
        "mlruns/**/family/votes.npy": "MLflow's copy of the model code@1",
    }
    for pattern, name in named.items():
        [path] = trained.root.glob(pattern)
        with changed(path, flipped):
            [problem] = verify(trained)["problems"]
        assert problem.startswith(name)
    assert verify(trained)["ok"]


def test_every_way_of_changing_the_ledger_is_named(trained):
    changes = [
        (
            lambda ledger: ledger.replace(b'"rows":2000', b'"rows":2001'),
            "Entry 2 of the ledger has been edited",
        ),
        (
            lambda ledger: ledger.replace(b'"rows":2000', b'"rows":1,"rows":2000'),
            "Entry 2 of the ledger has been edited",
        ),
        (on_lines(lambda lines: lines[:2] + lines[3:]), "Entry 3 of the ledger does not follow"),
        (
            on_lines(lambda lines: [lines[0], lines[2], lines[1], *lines[3:]]),
            "Entry 2 of the ledger does not follow",
        ),
        (on_lines(lambda lines: lines[:-1]), "cut off"),
        (lambda ledger: ledger[:-9], "cut off"),
        (lambda ledger: b"", "cut off"),
        (lambda ledger: rechained(ledger, flatter), "Entry 4 of the ledger is not signed"),
    ]
    for change, name in changes:
        with changed(trained.workspace.ledger.path, change):
            assert name in problems(trained)
    assert verify(trained)["ok"]


def test_each_witness_alone_shows_a_cut_off_tail(trained):
    ledger, head = trained.workspace.ledger, verify(trained)["head"]
    ledger.path.write_bytes(on_lines(lambda lines: lines[:-1])(ledger.path.read_bytes()))

    assert "the head file has an entry 4" in problems(trained)
    ledger.head.unlink()
    assert "git commit" in problems(trained)
    (trained.root / ".git").rename(trained.root / "git")
    assert "MLflow has seen its entry 4" in problems(trained)
    (trained.root / "mlflow.db").unlink()
    assert "no entry has your hash" in problems(trained, "--head", head)


def test_a_ledger_signed_again_with_another_key_fails_against_the_auditors(trained):
    held, forger = trained("audit", "key")["key"], Ed25519PrivateKey.generate()

    def swap(record):
        if record["kind"] == "key":
            record["public_key"] = public_key(forger)

    with changed(trained.workspace.ledger.path, lambda ledger: rechained(ledger, swap, forger)):
        assert "another key than yours" in problems(trained, "--key", held)


@pytest.mark.parametrize(
    ("field", "value", "name"),
    [
        ("decision", "rejected", "recorded as rejected, but its outcomes give promoted"),
        ("metrics", {"accuracy": 0.5}, "recorded as 0.5"),
    ],
)
def test_the_keys_holder_cannot_record_what_the_outcomes_do_not_give(trained, field, value, name):
    ledger = trained.workspace.ledger
    key = signing_key(ledger.keys, trained("audit", "key")["key"])

    def lie(record):
        if record["kind"] == "version":
            record[field] = value

    with changed(ledger.path, lambda content: rechained(content, lie, key)):
        assert name in problems(trained)


def test_an_alias_moved_by_hand_is_found_and_left_for_the_retrain_to_put_back(trained):
    from mlflow import MlflowClient

    client = MlflowClient(*[f"sqlite:///{trained.root}/mlflow.db"] * 2)
    stray = client.create_model_version("code", str(trained.files))
    client.set_registered_model_alias("code", "champion", stray.version)

    assert "alias code@champion was moved by hand" in problems(trained)
    # Even if douane's own note of where it put the alias is forged too.
    client.set_registered_model_tag("code", "douane.placed", str(stray.version))
    assert "alias code@champion is on MLflow's version 2" in problems(trained)
    client.delete_registered_model_alias("code", "champion")
    assert "is gone" in problems(trained)

    trained.retrain()
    report = verify(trained)
    assert report["ok"]
    assert "once moved by hand" in report["notes"][-1]


def test_after_a_rotation_both_keys_verify_and_only_the_new_one_is_kept(trained):
    old = trained("audit", "key", "--rotate")["key"]
    assert trained("audit", "key")["retired"] == []

    new = trained("audit", "key", "--rotate", "--yes")["key"]
    trained("audit", "export", "code", "--out", trained.files / "bundle.zip")

    assert [path.stem for path in trained.workspace.ledger.keys.iterdir()] == [new] != [old]
    for key in (old, new):
        assert verify(trained, "--key", key)["origin"]
        assert verify(trained, trained.files / "bundle.zip", "--key", key)["origin"]
    trained.workspace.ledger.append(AliasMoved(model="code", found=None, expected=1))
    assert verify(trained, "--key", old)["ok"]


def test_naming_a_public_key_in_a_ledger_does_not_pass_for_holding_it(trained):
    from douane.components.audit.records import Key

    theirs = public_key(Ed25519PrivateKey.generate())
    trained.workspace.ledger.append(Key(public_key=theirs))
    assert "another key than yours" in problems(trained, "--key", theirs)
