"""`loop`."""

import pytest

from language.helpers import BROKER, QUEUE, SEND, gives, passes, refused, weir_on
from language.test_parts import ERP, keys
from support import flow

GET = {"name": "get", "http": {"url": "http://shop/orders?page=${ property.loopIndex }", "method": "GET"}}
PAGES = [{"json": {"rows": [1, 2], "more": True}}, {"json": {"rows": [3, 4], "more": False}}]
PAGING = "property.loopIndex == 0 or response.json.more"


def loop(condition, **more):
    return {"loop": {"while": condition, "call": "round", **more}}


def test_each_round_finds_what_the_last_one_left_and_has_an_id_of_its_own():
    each = [GET, {"setBody": {"text": "${ body }${ response.json.rows | join }"}}, SEND]
    calls = [
        {"step": "get", "to": "http://shop/orders?page=0"},
        {"step": "send", "body": "12", "headers": {"JMSMessageID": "message-1#round1"}},
        {"step": "get", "to": "http://shop/orders?page=1"},
        {"step": "send", "body": "1234", "headers": {"JMSMessageID": "message-1#round2"}},
    ]
    messages = [{"expect": {"body": "1234", "headers": {"JMSMessageID": "message-1"}}}]
    case = {"messages": messages, "mocks": {"get": PAGES}, "calls": calls}
    passes([loop(PAGING)], case, processes={"round": each})


def test_the_condition_comes_first_and_max_rounds_may_run():
    count = {"round": [{"setBody": {"json": "${ json + 1 }"}}]}
    gives([loop("json < 3", max=3)], {"json": 5}, {"body": "5"}, processes=count)
    gives([loop("json < 3", max=3)], {"json": 0}, {"body": "3"}, processes=count)
    gives([loop("json < 4", max=3)], {"json": 0}, refused("loop.max is 3, and"), processes=count)
    gives([loop("true")], {"json": 0}, refused("loop.max is 1000, and"), processes=count)


def test_a_loop_inside_a_loop_leaves_the_outer_index_as_it_was():
    note = {"setBody": {"text": "${ body }${ property.loopIndex }"}}
    processes = {"round": [loop("property.loopIndex < 3", call="inner"), note], "inner": [note]}
    gives([loop("property.loopIndex < 2")], {}, {"body": "01200121"}, processes=processes)


def test_stop_in_a_round_ends_the_message():
    steps, processes = [loop("true"), {"fail": {}}], {"round": [{"stop": {}}]}
    gives(steps, {}, {"attempts": 1}, processes=processes)


def test_rounds_have_keys_of_their_own_and_the_same_on_a_retry():
    mocks = {"erp": [{}, {"status": 500}, {}]}
    found = keys([loop("property.loopIndex < 3")], ["erp"] * 5, mocks=mocks, processes={"round": [ERP]})
    assert (found[:2], len(set(found))) == (found[2:4], 3)


def test_a_retry_reads_the_pages_again_and_repeats_no_part_that_is_done():
    processes = {"round": [GET, {"split": {"over": "response.json.rows", "call": "row"}}], "row": [ERP]}
    order = ["get", 1, 2, "get", 3, 4, "get", "get", 4]
    case = {
        "messages": [{"expect": {"attempts": 2, "error": "(part 2 of round 2)"}}],
        "mocks": {"get": PAGES * 2, "erp": [{"times": 3}, {"status": 500}, {}]},
        "calls": [{"step": it} if it == "get" else {"step": "erp", "body": str(it)} for it in order],
    }
    passes([loop(PAGING)], case, processes=processes)


def test_check_refuses_loops_that_together_allow_too_many_rounds():
    processes = {"round": [loop("true", call="inner", max=1001)], "inner": []}
    checked = weir_on("check", BROKER, flow("f", QUEUE, [loop("true")], processes=processes))
    assert "spec.processes.round[0].loop.max: with the loops around it, it allows 1001000" in checked.stderr


def test_a_caught_failure_of_an_inner_loop_leaves_the_outer_index_as_it_was():
    inner = {**loop("true", call="inner"), "catch": "nothing"}
    note = {"setBody": {"text": "${ body }${ property.loopIndex }"}}
    processes = {"round": [inner, note], "inner": [{"fail": {}}], "nothing": []}
    gives([loop("property.loopIndex < 3")], {}, {"body": "012"}, processes=processes)


def test_all_rounds_share_one_correlation_id():
    calls = [{"step": "erp", "headers": {"X-Correlation-ID": it}} for it in ["message-1"] * 2 + ["own"] * 2]
    messages = [{"expect": {"headers": {"JMSCorrelationID": None}}}, {"headers": {"JMSCorrelationID": "own"}}]
    case = {"messages": messages, "calls": calls}
    passes([loop("property.loopIndex < 2")], case, processes={"round": [ERP]})


NEXT = {"name": "get", "http": {"url": "http://shop/next", "method": "GET"}}
TAKE = {"setBody": {"json": "${ response.json }"}}
DELETE = {"name": "erp", "http": {"url": "http://shop/${ response.json }", "method": "DELETE"}}
CALL = {"call": "send"}
BRANCH = {"multicast": {"calls": ["send"], "gather": {"as": "text"}}}


@pytest.mark.parametrize(("way", "send"), [(CALL, [TAKE, ERP]), (CALL, [DELETE]), (BRANCH, [TAKE, ERP])])
@pytest.mark.parametrize("on_retry", ["a", "b"])
def test_a_round_that_gets_something_else_on_a_retry_sends_it_under_another_key(way, send, on_retry):
    mocks = {"get": [{"json": "a"}, {"status": 500}, {"json": on_retry}, {"json": "c"}]}
    calls = ["get", "erp", "get", "get", "erp", "get", "erp"]
    processes = {"round": [NEXT, way], "send": send}
    found = keys([loop("property.loopIndex < 2")], calls, mocks=mocks, processes=processes)
    assert (found[1] == found[4]) == (on_retry == "a")


def test_a_part_in_a_round_keeps_its_key_whatever_it_makes_of_its_item():
    row = [{"setBody": {"text": "${ uuid() }"}}, ERP]
    processes = {"round": [NEXT, {"split": {"over": "response.json", "call": "row"}}], "row": row}
    mocks = {"get": [{"json": [1]}], "erp": [{"status": 500}, {}]}
    found = keys([loop("property.loopIndex < 1")], ["get", "erp"] * 2, mocks=mocks, processes=processes)
    assert found[1] == found[3]


def test_a_round_that_gets_something_else_on_a_retry_draws_another_number():
    send = {"name": "erp", "http": {"url": "http://erp/${ property.number }/${ response.json }"}}
    processes = {"round": [NEXT, {"counter": {"name": "files", "into": "number"}}, send]}
    mocks = {"get": [{"json": "a"}, {"status": 500}, {"json": "b"}, {"status": 400}]}
    tested = [{"expect": {"outcome": "exhausted", "properties": {"number": 2}}}]
    case = {"messages": tested, "mocks": mocks}
    passes([loop("true")], case, processes=processes, store={"secretName": "s"})
