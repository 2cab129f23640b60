"""A person can see, move and correct what has failed, whatever its source."""

import json

import pytest

from conformance.trial import FLOW, Trial, items
from monitor.helpers import Commands
from support import Reply, eventually
from support.rig import backoff

BLOCKED = Reply(422, b"Customer 10005 is blocked")
# On some brokers, looking counts as a delivery.
LOOK = (FLOW, "--force")
CHANGE = (*LOOK, "--yes")


class Failed(Trial):
    """A running flow whose back end has failed each item once, and takes them from now on."""

    def __init__(self, source, backend, weir, answer, count):
        super().__init__(source, backend, weir)
        self.items = items(count)
        self.status = lambda item: answer if item in self.items and len(self.attempts(item)) == 1 else 200
        source.put(*self.items)
        self.worker = self.start(retries={"backoff": backoff("1h")})
        self.run = Commands(self.worker)
        self.wait_calls(count)
        self.ids = [self.attempts(item)[0].headers["Id"] for item in self.items]

    def listed(self, command):
        return sorted(self.run.ids(command, "list", *LOOK))

    def wait_listed(self, command, *ids):
        eventually(lambda: self.listed(command) == sorted(ids), what=f"{len(ids)} in {command}")

    def figures(self):
        live = self.run.json("status", FLOW)["live"]
        return live["waiting"], live["deadLetters"]

    def second_attempt(self, item):
        return eventually(lambda: self.attempts(item)[1:])[0]


@pytest.fixture
def dead(source, backend, weir):
    made = Failed(source, backend, weir, BLOCKED, 3)
    eventually(lambda: len(made.listed("dead-letters")) == 3)
    # A broker may give a message that has none its ID only now.
    assert made.listed("dead-letters") == sorted(made.ids)
    return made


@pytest.fixture
def waiting(source, backend, weir):
    made = Failed(source, backend, weir, Reply(500, b"Try later"), 3)
    made.wait_listed("retries", *made.ids)
    return made


def test_dead_letters_are_shown_replayed_afresh_and_deleted_for_good(dead, source):
    (shown,) = dead.run.json("dead-letters", "show", *LOOK, dead.ids[0])
    assert (shown["attempts"], shown["step"], shown["answer"]) == (1, "erp", "Customer 10005 is blocked")
    assert "HTTP 422" in shown["error"] and source.is_shown(dead.items[0], shown["body"])

    dead.run("dead-letters", "replay", *CHANGE, dead.ids[0])
    dead.run("dead-letters", "delete", *CHANGE, dead.ids[1])
    first, again = dead.attempts(dead.items[0])[0], dead.second_attempt(dead.items[0])
    assert (again.headers["Attempt"], again.headers["Id"]) == ("1", dead.ids[0])
    assert again.headers["Idempotency-Key"] == first.headers["Idempotency-Key"]

    assert dead.worker.stop() == 0
    assert dead.listed("dead-letters") == [dead.ids[2]]
    dead.run("dead-letters", "replay", *CHANGE, "--all")
    assert dead.listed("dead-letters") == []
    dead.worker.start()
    dead.second_attempt(dead.items[2])
    assert [len(dead.attempts(item)) for item in dead.items] == [2, 1, 2]


@pytest.mark.not_on("timer", reason="a tick has no content")
def test_a_correction_outlasts_a_failure_and_has_a_new_key(dead, source, tmp_path):
    mended = b"mended \xc3\xa4"
    dead.items.append(mended)
    (tmp_path / "body").write_bytes(source.body_for(mended))
    correction = ("--body", str(tmp_path / "body"), "--header", "Approved=yes")
    dead.run("dead-letters", "replay", *CHANGE, dead.ids[0], *correction)
    eventually(lambda: dead.attempts(mended))
    dead.wait_listed("dead-letters", *dead.ids)

    (shown,) = dead.run.json("dead-letters", "show", *LOOK, dead.ids[0])
    assert source.is_shown(mended, shown["body"]) and shown["headers"]["Approved"] == "yes"
    dead.run("dead-letters", "replay", *CHANGE, dead.ids[0])
    again, original = dead.second_attempt(mended), dead.attempts(dead.items[0])
    assert len(original) == 1 and again.headers["Idempotency-Key"] != original[0].headers["Idempotency-Key"]
    dead.wait_listed("dead-letters", *dead.ids[1:])


def test_dead_letters_are_grouped_and_chosen_by_the_answer(dead):
    groups = dead.run("dead-letters", "list", *LOOK, "--by-error").stdout
    assert "Customer N is blocked" in groups
    assert sorted(dead.run.ids("dead-letters", "list", *LOOK, "--error", "10005 is")) == sorted(dead.ids)


def test_what_was_exported_and_deleted_runs_when_it_is_imported(dead, tmp_path):
    exported = dead.run("dead-letters", "export", *LOOK, "--all").stdout
    assert sorted(json.loads(line)["id"] for line in exported.splitlines()) == sorted(dead.ids)
    dead.run("dead-letters", "delete", *CHANGE, "--all")
    (tmp_path / "export").write_text(exported)
    dead.run("dead-letters", "import", FLOW, str(tmp_path / "export"), "--yes")
    assert [dead.second_attempt(item).headers["Id"] for item in dead.items] == dead.ids
    assert dead.listed("dead-letters") == []


@pytest.mark.not_on("brokers", reason="what a broker shows of its scheduled messages differs")
@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_retries_are_counted_shown_hurried_skipped_and_deleted(waiting, source, stopped):
    if stopped:
        assert waiting.worker.stop() == 0
    eventually(lambda: waiting.figures() == (3, 0))
    (shown,) = waiting.run.json("retries", "show", FLOW, waiting.ids[0])
    assert (shown["attempts"], shown["step"], shown["answer"]) == (1, "erp", "Try later")
    assert "HTTP 500" in shown["error"] and source.is_shown(waiting.items[0], shown["body"])

    for action, chosen in zip(("now", "skip", "delete"), waiting.ids, strict=True):
        waiting.run("retries", action, FLOW, chosen, "--yes")
    if stopped:
        assert waiting.listed("retries") == [waiting.ids[0]]
        waiting.worker.start()
    assert waiting.second_attempt(waiting.items[0]).headers["Attempt"] == "2"
    eventually(lambda: waiting.figures() == (0, 1))
    assert (waiting.listed("retries"), waiting.listed("dead-letters")) == ([], [waiting.ids[1]])
    assert [(each.content, each.attempts) for each in source.set_aside()] == [(waiting.items[1], 1)]
    assert [len(waiting.attempts(item)) for item in waiting.items] == [2, 1, 1]
