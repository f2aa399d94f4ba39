import pytest

from douane.components.audit.records import Ruling, Screening
from douane.components.cycle.plan import Plan
from douane.components.cycle.policy import reason_to_wait
from douane.components.operations.notices import notices
from douane.components.operations.watch import Watch
from douane.components.settings import ModelSettings
from tests.site import declarations


def set_policy(site, lines):
    site.configure("[training]", f"[models.code.retrain]\n{lines}\n[training]")


def screened(site, seed, rows=100, **findings):
    """Ingest a batch, and record its screening as given."""
    [receipt] = site("ingest", site.file(declarations(rows, seed=seed), f"{seed}.csv"))
    found = {"held": False, "reason": "Odd labels."} | findings
    site.workspace.ledger.append(Screening(model="code", batch=receipt["batch"], new_rows=rows, **found))
    return receipt["batch"]


def waits(site):
    return reason_to_wait(Plan(site.workspace, "code"))


def test_an_unattended_run_waits_until_enough_rows_have_gathered(trained):
    set_policy(trained, "min_new_rows = 150")
    screened(trained, 1)
    assert waits(trained) == "It waits for 150 new rows, and has 100."
    screened(trained, 2)
    assert waits(trained) is None


@pytest.mark.parametrize(
    "old, new",
    [
        ("on_drift = false", ""),
        ("on_drift = false", 'on_drift = false\nmax_age = "0.001s"'),
        ("trials = 1", "seed = 7"),
    ],
)
def test_drift_age_or_new_settings_end_the_wait(trained, old, new):
    set_policy(trained, "min_new_rows = 150\non_drift = false")
    screened(trained, 1, drifted=["labels"])
    assert waits(trained)
    trained.configure(old, new)
    assert waits(trained) is None


def test_a_policy_is_no_news_binds_no_person_and_is_kept_with_the_version(trained):
    set_policy(trained, 'min_new_rows = 5000\nmax_age = "36h"')
    assert trained.retrain()["decision"] == "unchanged"

    trained.deliver(declarations(200, seed=1), "few.csv")

    assert trained.retrain()["version"] == 2
    stored = trained.workspace.history().models["code"].versions[2].settings
    assert stored["retrain"]["max_age"] == "36h"
    assert ModelSettings.model_validate(stored) == trained.workspace.settings.models["code"]


def test_each_thing_that_waits_is_a_notice_with_a_next_step(trained):
    assert notices(trained.workspace) == []
    set_policy(trained, 'max_age = "0.001s"')
    batch = screened(trained, 1, held=True)
    trained("ingest", trained.file(declarations(50).drop("code"), "<!channel>.csv"))
    champion = trained.workspace.history().champion("code")
    trained.workspace.ledger.append(champion.model_copy(update={"version": 2, "decision": "held"}))

    found = {notice.subject.partition(": ")[2]: notice.body for notice in notices(trained.workspace)}

    assert list(found) == [
        "‹!channel›.csv is in quarantine",
        "version 2 of code is held",
        "1.csv is held from code",
        "the champion of code is stale",
    ]
    assert f"approve code --batch {batch} --reason TEXT" in found["1.csv is held from code"]
    assert all("\nNext: " in body and "<" not in body for body in found.values())


def test_the_watch_sees_complete_files_ingests_decisions_and_age(trained):
    watch = Watch(trained.root)
    seen = watch.causes()

    def news():
        nonlocal seen
        before, seen = seen, watch.causes()
        return sorted(cause.kind for cause in seen - before)

    path = trained.deliver(declarations(50, seed=1), "open.csv")
    trained.deliver(declarations(50, seed=2), "coming.csv.part")
    with path.open("a"):
        assert news() == []
    assert news() == ["file"]
    trained("ingest", path)
    assert news() == ["batch"]
    ruling = Ruling(model="code", action="approve", version=None, batches=[], who="someone", reason="Fine.")
    trained.workspace.ledger.append(ruling)
    assert news() == ["decision"]
    set_policy(trained, 'max_age = "0.001s"')
    assert news() == ["age", "settings"]
    assert news() == []


@pytest.mark.parametrize(
    "lines, words",
    [
        ('schedule = "61 * * * *"', "no cron schedule"),
        ('schedule = "0 0 30 2 *"', "no cron schedule"),
        ('schedule = "0 2 * * *"\ntimezone = "Asia/Soul"', "Did you mean 'Asia/Seoul'?"),
        ('shedule = "0 2 * * *"', "Did you mean 'schedule'?"),
        ('remote = "s3://key:hunter2@bucket/x"', "AWS_* variables"),
        ('remote = "backups"', "absolute path"),
        ('remote = "s3://bucket/a/b"\ninbox = "s3://bucket/a"', "inbox is emptied"),
        ('notify = "https://hooks.example/hunter2"', "DOUANE_NOTIFY"),
    ],
)
def test_a_wrong_setting_is_explained_without_repeating_a_secret(site, lines, words):
    site.root.mkdir()
    (site.root / "douane.toml").write_text(f'[operations]\n{lines}\n[models.code]\ntext = "a"\nlabel = "b"')

    message = site.refusal("up")

    assert words in message and "hunter2" not in message
