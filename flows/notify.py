"""Sending each notice once to each target, through Prefect's notification blocks."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.notifications import (
    AppriseNotificationBlock,
    CustomWebhookNotificationBlock,
    SlackWebhook,
)
from pydantic import SecretStr

from ..components.files import canonical, hash_value, write_durably
from ..components.operations.notices import Notice
from ..components.progress import say
from ..components.workspace import Workspace

FORMAT = 1
VARIABLE = "DOUANE_NOTIFY"
LOG = "log"
RETRY_SECONDS = 60


def block_for(target: str) -> NotificationBlock:
    """An address makes a block that is never saved, and so works while Prefect is down."""
    if target.startswith("https://hooks.slack.com/"):
        return SlackWebhook(url=SecretStr(target))
    if target.startswith(("http://", "https://")):
        message = {"subject": "{{subject}}", "text": "{{body}}"}
        return CustomWebhookNotificationBlock(name="douane", url=target, json_data=message)
    if "://" in target:
        return AppriseNotificationBlock(url=SecretStr(target))
    block = Block.load(target)
    if not isinstance(block, NotificationBlock):
        raise TypeError(target)
    return block


class Notifier:
    def __init__(self, workspace: Workspace) -> None:
        self._file = workspace.state / "notified.json"
        self._sent = set(json.loads(self._file.read_bytes())["sent"]) if self._file.exists() else set()
        self._down_until: dict[str, float] = {}

    def tell(self, standing: Sequence[Notice], blocks: Sequence[str], whole: bool = True) -> None:
        """Send what has not been sent. What a `whole` list lacks is settled, and told anew if it returns."""
        sent = set() if whole else set(self._sent)
        for place, target in enumerate([LOG, *os.environ.get(VARIABLE, "").split(), *blocks]):
            for notice in standing:
                mark = hash_value([target, notice.key])
                if mark in sent or mark in self._sent or self._send(notice, target, place):
                    sent.add(mark)
        if sent != self._sent:
            self._sent = sent
            # A full disk must be told of too, and only once.
            with suppress(OSError):
                write_durably(self._file, canonical({"format": FORMAT, "sent": sorted(sent)}))

    def _send(self, notice: Notice, target: str, place: int) -> bool:
        if target == LOG:
            say(f"{notice.subject}. {notice.body}")
            return True
        if time.monotonic() < self._down_until.get(target, 0):
            return False
        try:
            block = block_for(target)
            with block.raise_on_failure():
                # Outside an event loop, Prefect makes the call synchronous.
                block.notify(notice.body, notice.subject)  # type: ignore[unused-coroutine]
        except Exception as error:
            # An address is a secret, and the error's own message would quote it.
            name = f"address {place} of {VARIABLE}" if "://" in target else target
            say(f"Could not notify {name} ({type(error).__name__}). It is tried again each minute.")
            self._down_until[target] = time.monotonic() + RETRY_SECONDS
            return False
        return True
