from hypothesis import given, settings
from hypothesis import strategies as st

from douane.components.operations.trigger import Cause, Trigger


def starts(arrivals, seconds=300):
    """When runs start, if files arrive at these seconds and a run takes them all at once."""
    trigger, inbox, started = Trigger(), set(), []
    for now in range(seconds):
        inbox |= {Cause("file", str(number)) for number, at in enumerate(arrivals) if at == now}
        if trigger.is_due(inbox, now):
            trigger.started(now)
            started.append(now)
            inbox = set()
    assert not inbox
    return started


def test_a_lone_file_waits_only_a_moment_even_just_after_a_run():
    assert starts([0, 10]) == [4, 14]


def test_files_that_come_together_share_a_run():
    assert len(starts(range(0, 57, 3))) == 1


@given(st.lists(st.integers(0, 60), min_size=20, max_size=20))
@settings(deadline=None)
def test_twenty_files_in_a_minute_give_at_most_three_runs(arrivals):
    assert len(starts(arrivals)) <= 3


def test_a_steady_trickle_does_not_put_the_run_off_for_ever():
    assert starts(range(0, 200, 2))[0] == 60


def test_a_cause_that_stays_starts_one_run_until_it_changes():
    trigger, stuck = Trigger(), {Cause("file", "a.csv", 1)}
    trigger.is_due(stuck, 0)
    trigger.started(4)
    trigger.ended()

    assert not any(trigger.is_due(stuck, now) for now in range(5, 1000))
    assert any(trigger.is_due({Cause("file", "a.csv", 2)}, now) for now in range(1000, 1010))


def test_retries_back_off_and_stop_with_a_success():
    trigger = Trigger()

    assert [trigger.retry_later(0) for _ in range(2000)][::333] == [5, *[600] * 6]
    assert not trigger.is_due(set(), 599) and trigger.is_due(set(), 600)
    trigger.started(600)
    trigger.ended()
    assert not trigger.is_due(set(), 10**6)
    assert trigger.retry_later(0) == 5
