"""`catch` on a step."""

import pytest

from language.helpers import BROKER, QUEUE, SEND, gives, passes, refused, weir_on
from language.test_parts import keys
from support import flow, policy

ERP = {"name": "erp", "http": {"url": "http://erp.example.com"}}
CAUGHT = {**ERP, "catch": "instead"}
TELL = [{"setBody": {"text": "${ error.step } ${ error.kind } ${ error.status } ${ body }"}}]


@pytest.mark.parametrize(
    ("mock", "body"),
    [
        ({}, "in"),
        ({"status": 400}, "erp permanent 400 in"),
        ({"status": 500}, "erp ordinary 500 in"),
        ({"fail": "outage"}, "erp outage  in"),
    ],
)
def test_the_flow_goes_on_after_the_process_and_no_handler_runs(mock, body):
    case = {
        "messages": [{"body": "in", "expect": {"attempts": 1}}],
        "mocks": {"erp": [mock]},
        "calls": [{"step": "erp"}, {"step": "send", "body": body}],
    }
    passes([CAUGHT, SEND], case, processes={"instead": TELL}, onError=[{**SEND, "name": "handler"}])


def test_the_process_gets_the_message_as_it_was_before_the_step_with_the_properties_set_since():
    work = [{"setBody": {"text": "half"}}, {"setProperties": {"at": 2}}, {"fail": {"message": "no"}}]
    instead = [{"setBody": {"text": "${ body } ${ property.at } ${ error.step }: ${ error.message }"}}]
    steps = [{"call": "work", "catch": "instead"}, {"when": "error is defined", "fail": {}}]
    expect = {"body": "in 2 processes.work[2]: no"}
    gives(steps, {"body": "in"}, expect, processes={"work": work, "instead": instead})


def test_an_earlier_answer_does_not_pass_for_that_of_the_call_that_failed():
    steps = [{**ERP, "name": "first"}, CAUGHT, {"setBody": {"text": "${ response.body | default('none') }"}}]
    mocks = {"first": [{"body": "old"}], "erp": [{"fail": "outage"}]}
    passes(steps, {"messages": [{"expect": {"body": "none"}}], "mocks": mocks}, processes={"instead": []})


def test_a_process_that_fails_or_stops_ends_the_attempt():
    steps = [{"fail": {}, "catch": "instead"}, {"setBody": {"text": "after"}}]
    worse = [{"fail": {"message": "worse", "permanent": True}}]
    gives(steps, {}, refused("processes.instead[0]: worse"), processes={"instead": worse})
    gives(steps, {"body": "in"}, {"body": "in"}, processes={"instead": [{"stop": {}}]})


def test_a_bare_fail_passes_the_failure_on_so_an_outage_is_waited_out():
    instead = [{"when": "error.kind == 'outage'", "fail": {}}, {"setBody": {"text": "caught"}}]
    messages = [{"body": str(number), "expect": {"body": str(number)}} for number in range(6)]
    case = {"messages": messages, "mocks": {"erp": [{"fail": "outage", "until": "1h"}, {}]}}
    once = policy("p", maxRetries=1)
    passes([CAUGHT], case, once, retryPolicy="p", processes={"instead": instead})


def test_a_bare_fail_can_make_the_failure_permanent():
    case = {"messages": [{"expect": refused("erp: ")}], "mocks": {"erp": [{"status": 500}]}}
    passes([CAUGHT], case, processes={"instead": [{"fail": {"permanent": True}}]})


def test_a_call_that_a_pause_turns_away_is_not_caught():
    instead = [{"when": "body == 'waits'", "fail": {}}, {"setBody": {"text": "caught"}}]
    messages = [{"body": body, "expect": {"body": body}} for body in ("waits", "behind")]
    case = {"messages": messages, "mocks": {"erp": [{"status": 503}, {}]}}
    at_once = policy("p", outage={"after": 1})
    passes([{**CAUGHT, "when": "body"}], case, at_once, retryPolicy="p", processes={"instead": instead})


def test_a_catch_inside_a_split_lets_the_other_parts_go_on_and_one_on_it_ends_the_split():
    split, mocks = {"split": {"over": "json", "call": "part"}}, {"erp": [{}, {"status": 400}, {}]}
    instead = [{"setBody": {"text": "${ error.part } of ${ body }"}}, SEND]
    case, erp = {"messages": [{"json": [1, 2, 3]}], "mocks": mocks}, {"step": "erp", "times": 2}
    calls = [erp, {"step": "send", "body": "2 of 2"}, {"step": "erp", "body": "3"}]
    passes([split], case | {"calls": calls}, processes={"part": [CAUGHT], "instead": instead})
    calls, processes = [erp, {"step": "send", "body": "2 of [1,2,3]"}], {"part": [ERP], "instead": instead}
    steps = [{**split, "catch": "instead"}, {"when": "property.splitIndex is defined", "fail": {}}]
    passes(steps, case | {"calls": calls}, processes=processes, onError=[{"stop": {}}])


def test_the_key_of_work_that_failed_is_not_remembered():
    processes = {"once": [{"idempotent": {"key": "${ body }"}}, ERP], "instead": []}
    messages = [{"body": "a"}, {"body": "a"}, {"body": "a", "expect": {"outcome": "duplicate"}}]
    case = {"messages": messages, "mocks": {"erp": [{"status": 500}, {}]}}
    passes([{"call": "once", "catch": "instead"}], case, processes=processes)


def test_a_process_has_other_keys_as_a_catch_and_the_same_on_a_retry():
    mocks = {"erp": [{"status": 500, "times": 3}, {}]}
    found = keys([{"call": "p", "catch": "p"}], ["erp"] * 4, mocks=mocks, processes={"p": [ERP]})
    assert found[0] != found[1]
    assert found[:2] == found[2:]


@pytest.mark.parametrize(
    ("processes", "mistake"),
    [
        ({"insted": []}, "spec.steps[0].catch: there is no process instead; did you mean insted?"),
        ({"instead": [{"log": {"message": "a"}, "catch": "instead"}]}, "in a cycle: instead → instead"),
    ],
)
def test_check_names_mistakes(processes, mistake):
    assert mistake in weir_on("check", BROKER, flow("f", QUEUE, [CAUGHT], processes=processes)).stderr
