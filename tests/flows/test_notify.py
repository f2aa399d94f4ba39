import pytest

from douane.components.operations.notices import Notice
from tests.unattended import Webhook

HELD = Notice("held/code/2", "version 2 is held", 'It is "{{name}}".\nNext: decide.')


@pytest.fixture
def notify(trained):
    from douane.flows import notify

    return notify


@pytest.fixture
def webhook():
    with Webhook() as hook:
        yield hook


def test_a_matter_is_told_once_across_restarts_and_again_if_it_returns(trained, notify, webhook, monkeypatch):
    monkeypatch.setenv("DOUANE_NOTIFY", webhook.url)
    for standing in ([HELD], [HELD]):
        notify.Notifier(trained.workspace).tell(standing, [])
    assert webhook.messages == [{"subject": HELD.subject, "text": HELD.body}]

    for standing in ([], [HELD]):
        notify.Notifier(trained.workspace).tell(standing, [])
    assert len(webhook.messages) == 2


def test_a_target_that_is_down_gets_it_later_and_its_address_is_not_logged(
    trained, notify, webhook, monkeypatch, capsys
):
    with Webhook() as other:
        # The second goes through Apprise, as mail and Slack do.
        monkeypatch.setenv("DOUANE_NOTIFY", f"{webhook.url} {other.url.replace('http', 'json')}")
        monkeypatch.setattr(notify, "RETRY_SECONDS", 0)
        notifier, webhook.status = notify.Notifier(trained.workspace), 503
        notifier.tell([HELD], [])
        webhook.status = 200
        notifier.tell([HELD], [])

    assert len(webhook.messages) == 1
    assert [message["title"] for message in other.messages] == [HELD.subject]
    log = capsys.readouterr().err
    assert "Could not notify address 1" in log and "secret" not in log


def test_a_block_that_is_saved_in_prefect_is_used_by_name(trained, notify, webhook):
    notify.block_for(webhook.url).save("customs", overwrite=True)

    notify.Notifier(trained.workspace).tell([HELD], ["custom-webhook/customs"])

    assert webhook.about("version 2 is held")
