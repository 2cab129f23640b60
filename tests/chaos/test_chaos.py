"""A short chaos run, and proof that its checker sees what it is there to see."""

import json
import os
import subprocess

import pytest

from chaos.effects import Effects
from chaos.ledger import ATTEMPTS, GROUPS, ORDERED_EVERY, WAITS, Ledger, check
from chaos.ticks import Ticks
from support import ROOT, Request


@pytest.fixture
def chaos(tmp_path):
    def run(*arguments):
        command = [ROOT / "tests/chaos/run", *arguments]
        env = {**os.environ, "TMPDIR": str(tmp_path)}
        done = subprocess.run(command, stdout=subprocess.PIPE, env=env, timeout=580, check=False)
        return done.returncode, json.loads(done.stdout)

    return run


@pytest.mark.timeout(600)
def test_no_message_is_lost_under_every_kind_of_fault(chaos):
    code, report = chaos("--messages=10000", "--faults=32")
    assert code == 0, report
    assert report["delivered"] + report["dead_lettered"] == report["sent"] == 10_000
    assert report["delivered"] > 9000 and report["dead_lettered"] > 0
    assert len(report["faults"]) == 32
    assert report["sources"].keys() == {"amqp", "sftp", "ftp", "imap", "kafka"} and report["ticks"] > 0
    assert report["effects"] > 1000 and report["calls_dropped_as_repeats"] > 0


def test_the_checker_catches_a_worker_that_settles_too_soon(chaos):
    code, report = chaos("--relay=hasty", "--messages=4000", "--faults=8", "--patience=10")
    assert code == 1
    assert report["lost"] > 0 and report["delivered"] > 0


def test_the_checker_passes_the_same_worker_when_it_settles_last(chaos):
    code, report = chaos("--relay=careful", "--messages=4000", "--faults=8")
    assert (code, report["delivered"]) == (0, 4000), report


def ledger_after(*numbers):
    """A ledger in which these messages were delivered, in this order."""
    ledger = Ledger(max(numbers) + 1, seed=1, all_healthy=True)
    for number in numbers:
        ledger.attempt(number, 1, now=100)
        ledger.arrive(number)
    return ledger


def test_the_checker_counts_duplicates_and_forgives_them():
    found = check(ledger_after(0, 1, 1, 0))
    assert (found.sound, found.delivered, found.duplicates) == (True, 2, 2)


@pytest.mark.parametrize(("attempt", "after"), [(2, WAITS[0] / 2), (3, WAITS[1])])
def test_the_checker_catches_an_early_retry(attempt, after):
    ledger = ledger_after(0)
    ledger.attempt(0, attempt, now=100 + after)
    assert check(ledger).early == [0]


def test_the_checker_catches_a_group_out_of_order():
    successor = ORDERED_EVERY * GROUPS
    found = check(ledger_after(*range(1, successor + 1), 0))
    assert (found.sound, found.out_of_order) == (False, [successor])


def test_the_checker_catches_skipped_work_and_a_wrong_count():
    ledger = Ledger(3, seed=1, all_healthy=True)
    ledger.arrive(0)
    ledger.arrive(1, dead_after=ATTEMPTS - 1)
    ledger.attempt(2, ATTEMPTS + 1, now=100)
    ledger.arrive(2)
    found = check(ledger)
    assert (found.delivered_without_success, found.dead_lettered_too_soon) == ([0], [1])
    assert found.surplus_attempts == 1


def test_the_checker_catches_a_key_that_changes_and_one_that_is_shared():
    ledger = Ledger(3, seed=1, all_healthy=True)
    for number, key in [(0, b"a"), (0, b"a"), (1, b"b"), (1, b"c"), (2, b"a")]:
        ledger.attempt(number, 1, 100, key)
        ledger.arrive(number)
    found = check(ledger)
    assert (found.sound, found.took_effect_twice, found.delivered_without_success) == (False, [1], [2])


def test_the_checker_accounts_for_each_effect_and_each_doomed_message():
    effects = Effects()
    effects.doomed |= {"forbidden/1", "forbidden/2"}
    for effect in ("healthy/once", "healthy/twice", "healthy/never", "conflict/1", "shared/1"):
        effects.expect(effect)
    for effect, key, flow, attempt in [
        ("healthy/once", "a", "left", "1"),
        ("healthy/once", "a", "left", "2"),
        ("healthy/twice", "b", "left", "1"),
        ("healthy/twice", "c", "left", "2"),
        ("healthy/never", "a", "left", "1"),
        ("conflict/1", "d", "left", "1"),
        ("shared/1", "e", "left", "1"),
        ("shared/1", "f", "right", "2"),
    ]:
        headers = {"Effect": effect, "Idempotency-Key": key, "Flow": flow, "Attempt": attempt}
        effects.answer(Request("POST", "/", headers, b""))
    found = effects.check({"forbidden/1"})
    assert (found.effects_missing, found.effects_repeated) == (["healthy/never"], ["healthy/twice"])
    assert (found.retried_by_another_flow, found.dead_letters_missing) == (["shared/1"], ["forbidden/2"])
    assert not found.sound


def test_the_checker_catches_a_tick_that_is_lost_early_or_repeated_with_no_fault_near():
    ticks = Ticks()
    ticks.faults.append((100, 101))
    calls = [("00.0", 0, "1"), ("00.0", 1, "1"), ("00.4", 0.3, "2"), ("00.6", 99, "3"), ("00.6", 120, "4")]
    ticks.requests = [
        Request("POST", "/", {"Number": number}, f"1970-01-01T00:00:{at}Z".encode(), time)
        for at, time, number in calls
    ]
    batches = [("a", ["00.0", "00.4"]), ("a", ["00.0", "00.4"]), ("b", ["00.4", "00.6"])]
    ticks.batches = [
        Request(
            "POST", "/", {"Idempotency-Key": key}, "\n".join(f"1970-01-01T00:00:{at}Z" for at in ats).encode()
        )
        for key, ats in batches
    ]
    found = ticks.check(until=0.7)
    assert (found.batches, found.ticks_in_no_batch, found.ticks_in_several_batches) == (2, [200], [400])
    assert (found.ticks_repeated_for_no_reason, found.ticks_lost, found.ticks_early) == ([0], [200], [400])
    assert found.ticks_with_no_number_of_their_own == [600]
    assert (found.sound, found.ticks, found.ticks_repeated_after_a_fault) == (False, 4, 1)
