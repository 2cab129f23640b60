"""Counters, selections, batches and transactions in `weir check` and `weir test`."""

import pytest

from language.helpers import SEND, gives, mistakes, passes, refused, run_case
from support import resource

ARTEMIS = resource("MessageBroker", "artemis", {"type": "Artemis", "url": "amqp://artemis.example.com"})
TO_ARTEMIS = {"name": "tx", "amqp": {"broker": "artemis", "queue": "out"}}
WRITE, SELECT, DELETE = ({"store": {action: "s"}} for action in ("write", "select", "delete"))
DELIVER = {"processes": {"p": [SEND]}}


@pytest.mark.parametrize(
    ("steps", "spec", "cause"),
    [
        ([SEND], {"transaction": "Broker"}, "broker main is of type RabbitMQ"),
        ([SEND, TO_ARTEMIS], {"transaction": "Broker"}, "the steps send to artemis and main"),
        ([WRITE], {"transaction": "Broker", "onError": [TO_ARTEMIS]}, "no step sends to a broker"),
        ([SEND], {"transaction": "Store"}, "no step writes to the store"),
        ([{"aggregate": {"call": "q"}}], DELIVER, "aggregate.call"),
        ([{"aggregate": {"call": "p", "timeout": "0s"}}], DELIVER, "must be above 0"),
        ([{"aggregate": {"call": "p", "size": 10_001}}], DELIVER, "aggregate.size"),
        ([{"call": "p"}], {"processes": {"p": [{"aggregate": {"call": "p"}}]}}, "in a cycle"),
        ([SELECT, DELETE, SEND], {}, "before a step has passed them on"),
        ([{"store": {"get": "s", "limit": 1}}], {}, "applies only to select"),
    ],
)
def test_mistakes_are_named(steps, spec, cause):
    assert cause in mistakes(steps, ARTEMIS, **spec)


def test_each_part_and_each_step_draws_a_number_of_its_own():
    draw = {"counter": {"name": "n", "into": "n"}}
    part = [draw, draw, {"setBody": {"text": "${ property.n }"}}]
    steps = [{"split": {"over": "json", "call": "p", "gather": {"as": "json"}}}, SEND]
    case = {"messages": [{"json": [0, 0], "expect": {"json": [2, 4], "attempts": 2}}]}
    passes(steps, case | {"mocks": {"send": [{"fail": "ordinary"}, {}]}}, processes={"p": part})


def test_a_delete_spares_what_was_written_after_the_select():
    later = [{"setBody": {"text": "2"}}, WRITE]
    steps = [WRITE, SELECT, *later, DELETE, SELECT, {"setBody": {"text": "${ response.body }"}}]
    gives(steps, {"body": "1"}, {"json": [2]})


def test_a_transaction_lets_a_delete_come_before_the_send():
    passes([SELECT, DELETE, SEND], {"messages": [{"body": "1"}]}, transaction="Store")


def test_a_part_cannot_delete_the_whole_selection_and_a_bad_entry_is_named():
    steps = [WRITE, SELECT, {"split": {"over": "response.json", "call": "p"}}]
    gives(steps, {"body": "1"}, refused("delete after the split"), processes={"p": [DELETE]})
    gives([WRITE, SELECT], {"body": "<a/>"}, refused('entry "message-1"'))


def test_full_batches_go_at_once_and_the_rest_at_its_timeout():
    calls = [{"step": "send", "json": [1, 2], "at": "0s"}, {"step": "send", "json": [3], "at": "1m"}]
    case = {"messages": [{"body": body} for body in "123"], "calls": calls}
    passes([{"aggregate": {"call": "p", "size": 2}}], case, **DELIVER)


def test_a_batch_that_fails_unexpectedly_fails_its_case():
    case = {"messages": [{"body": "1"}], "mocks": {"send": [{"fail": "permanent"}]}}
    steps = [{"aggregate": {"call": "p"}}]
    assert "batch 1, outcome" in run_case(steps, case, **DELIVER).stdout
    passes(steps, case | {"batches": [{"outcome": "exhausted"}]}, **DELIVER)


def test_a_handler_sends_outside_the_transaction_and_its_stop_commits_nothing():
    part = [TO_ARTEMIS, {"when": "json == 2", "fail": {"message": "no"}}]
    case = {"messages": [{"json": [1, 2, 3], "expect": {"outcome": "handled"}}], "calls": [{"step": "send"}]}
    spec = {"transaction": "Broker", "processes": {"p": part}, "onError": [SEND, {"stop": {}}]}
    passes([{"split": {"over": "json", "call": "p"}}], case, ARTEMIS, **spec)


def test_a_transaction_sees_its_own_writes_and_has_a_limit():
    read = [{"store": {"get": "s"}}, {"setProperties": {"status": "${ response.status }"}}]
    gives([WRITE, *read], {"body": "1"}, {"properties": {"status": 200}}, transaction="Store")
    rounds = [{"loop": {"while": "true", "call": "p", "max": 20_000}}]
    gives(
        rounds,
        {"body": "1"},
        refused("at most 10000 sends or writes"),
        transaction="Store",
        processes={"p": [WRITE]},
    )


def test_a_delete_of_an_id_that_no_select_looked_at_deletes_it():
    steps = [
        {"store": {"write": "s", "id": "marker"}},
        {"store": {"select": "s", "id": "events"}},
        {"store": {"delete": "s", "id": "marker"}},
        SELECT,
        {"setBody": {"text": "${ response.body }"}},
    ]
    gives(steps, {"body": "1"}, {"json": []})


def test_a_transaction_does_not_select_the_same_entries_again():
    rounds = {"when": "json == 2", "loop": {"while": "true", "call": "p"}}
    messages = [{"body": "1"}, {"body": "2", "expect": refused("cannot select again")}]
    calls = [{"step": "steps[0]"}, {"step": "processes.p[0]"}, {"step": "send"}]
    spec = {"transaction": "Store", "processes": {"p": [SELECT, SEND, DELETE]}}
    passes([WRITE, rounds], {"messages": messages, "calls": calls}, **spec)


def test_an_entry_that_cannot_be_gathered_fails_only_one_select():
    bad = {"body": "<a/>", "expect": refused("set aside: 1")}
    messages = [{"body": "1"}, bad, {"body": "2", "expect": {"json": [1, 2]}}]
    passes([WRITE, SELECT, {"setBody": {"text": "${ response.body }"}}], {"messages": messages})


@pytest.mark.parametrize("parallel", [1, 3])
def test_a_catch_in_a_transaction_undoes_what_its_step_sent(parallel):
    processes = {
        "part": [{"call": "both", "catch": "reject"}],
        "both": [TO_ARTEMIS | {"catch": "reject"}, {"when": "json == 2", "fail": {"message": "no"}}],
        "reject": [TO_ARTEMIS | {"name": "rejected"}],
    }
    calls = [{"step": "tx", "json": 1}, {"step": "rejected", "json": 2}, {"step": "tx", "json": 3}]
    steps = [{"split": {"over": "json", "call": "part", "parallel": parallel}}]
    case = {"messages": [{"json": [1, 2, 3]}], "calls": calls}
    passes(steps, case, ARTEMIS, transaction="Broker", processes=processes)


def test_a_caught_split_commits_none_of_its_parts_and_none_of_their_keys():
    guard, check = {"idempotent": {"key": "${ json }"}}, {"when": "json == 2", "fail": {"message": "no"}}
    processes = {"part": [guard, TO_ARTEMIS, check], "reject": [TO_ARTEMIS | {"name": "rejected"}]}
    calls = [{"step": "rejected", "json": [1, 2]}, {"step": "tx", "json": 1}]
    steps = [{"split": {"over": "json", "call": "part"}, "catch": "reject"}]
    case = {"messages": [{"json": [1, 2]}, {"json": [1]}], "calls": calls}
    passes(steps, case, ARTEMIS, transaction="Broker", processes=processes)
