"""`split` with `size` and `gather`, and `multicast`."""

import pytest

from language.helpers import BROKER, QUEUE, SEND, gives, passes, refused, weir_on
from language.test_parts import ERP, ONCE, keys
from support import flow

DOUBLE = [{"setBody": {"json": "${ json * 2 }"}}]


def split(over="json", **more):
    return {"split": {"over": over, "call": "part", **more}}


def multicast(*calls, **more):
    return {"multicast": {"calls": list(calls), **more}}


@pytest.mark.parametrize(
    ("gather", "part", "body", "content_type"),
    [
        ({"as": "json"}, DOUBLE, "[2,4,6]", "application/json"),
        ({"as": "json", "root": 'a"b'}, DOUBLE, '{"a\\"b":[2,4,6]}', "application/json"),
        ({"as": "text"}, DOUBLE, "2\n4\n6", "text/plain; charset=utf-8"),
        ({"as": "text", "separator": ""}, [], "123", "text/plain; charset=utf-8"),
        (
            {"as": "xml", "root": "o:All"},
            [{"setBody": {"xml": '<?xml version="1.0"?><n>${ body }</n>'}}],
            '<o:All xmlns:o="urn:o"><n>1</n><n>2</n><n>3</n></o:All>',
            "application/xml; charset=utf-8",
        ),
        ({"as": "json"}, [{"when": "json == 2", "stop": {}}], "[1,3]", "application/json"),
    ],
)
def test_the_results_become_the_body(gather, part, body, content_type):
    expect = {"body": body, "headers": {"Content-Type": content_type, "JMSMessageID": "message-1"}}
    steps, spec = [split(gather=gather, parallel=2)], {"namespaces": {"o": "urn:o"}}
    gives(steps, {"json": [1, 2, 3]}, expect, processes={"part": part}, **spec)


@pytest.mark.parametrize(("form", "body"), [("json", "[]"), ("xml", "<items></items>"), ("text", "")])
def test_no_parts_gather_to_an_empty_whole(form, body):
    gives([split(gather={"as": form})], {"json": []}, {"body": body}, processes={"part": []})


@pytest.mark.parametrize(("form", "good"), [("json", "{}"), ("xml", "<a/>")])
@pytest.mark.parametrize("bad", ["1,2", '{"a":[1}', "<a/><b/>", "</items>", ""])
def test_a_result_of_another_format_fails_and_names_its_part(form, good, bad):
    expect = refused("(part 2)")
    part = [{"setBody": {"text": "${ body } "}}]
    gives([split(gather={"as": form})], {"json": [good, bad]}, expect, processes={"part": part})


def test_a_retry_runs_every_part_again_with_its_key_and_gathers_all():
    steps, processes = [split(gather={"as": "json"}), SEND], {"part": [ERP, *DOUBLE]}
    mocks, messages = {"erp": [{}, {"status": 500}, {}]}, [{"json": [1, 2, 3]}]
    calls = [{"step": "erp", "times": 5}, {"step": "send", "body": "[2,4,6]"}]
    passes(steps, {"messages": messages, "mocks": mocks, "calls": calls}, processes=processes)
    found = keys(steps[:1], ["erp"] * 5, messages, mocks, processes=processes)
    assert (found[:2], len(set(found))) == (found[2:4], 3)


def test_a_handler_cannot_leave_a_part_out_of_a_gather():
    on_error = [{"setBody": {"text": "${ error.part or body }"}}, {**SEND, "name": "park"}, {"stop": {}}]
    case = {
        "messages": [{"json": [1, 2, 3], "expect": {"outcome": "handled", "error": "(part 2)"}}],
        "mocks": {"erp": [{}, {"status": 400}]},
        "calls": [{"step": "erp", "times": 2}, {"step": "park", "body": "[1,2,3]"}],
    }
    passes([split(gather={"as": "json"}), SEND], case, processes={"part": [ERP]}, onError=on_error)


@pytest.mark.parametrize(
    ("source", "body", "parts"),
    [
        ({"over": "json"}, '[1.10,"a\\"",{"b":null}]', ['[1.10,"a\\""]', '[{"b":null}]']),
        ({"csv": {}}, "a\n1\n2\n3\n", ['[{"a":"1"},{"a":"2"}]', '[{"a":"3"}]']),
        ({"over": "xpath('//i')"}, "<r><i>&amp;</i><i>2</i></r>", ["<items><i>&amp;</i><i>2</i></items>"]),
    ],
)
def test_size_makes_each_part_a_list(source, body, parts):
    calls = [
        {"step": "send", "body": part, "headers": {"JMSMessageID": f"message-1#{number}"}}
        for number, part in enumerate(parts, 1)
    ]
    steps = [{"split": {**source, "size": 2, "call": "part"}}]
    passes(steps, {"messages": [{"body": body}], "calls": calls}, processes={"part": [SEND]})


def test_each_branch_gets_its_own_copy_and_id():
    processes = {
        "a": [{"setBody": {"text": "changed"}}, {"setProperties": {"x": 1}}, {**SEND, "name": "a"}],
        "b": [{"when": "property.x is defined", "fail": {}}, {**SEND, "name": "b"}, {"stop": {}}],
    }
    calls = [
        {"step": step, "body": body, "headers": {"JMSMessageID": f"message-1{mark}"}}
        for step, body, mark in [("a", "changed", "#a"), ("b", "in", "#b"), ("send", "in", "")]
    ]
    passes([multicast("a", "b"), SEND], {"messages": [{"body": "in"}], "calls": calls}, processes=processes)


def test_branches_are_gathered_in_the_order_of_their_calls():
    steps = [multicast("same", "double", parallel=2, gather={"as": "json"})]
    gives(steps, {"json": 4}, {"body": "[4,8]"}, processes={"double": DOUBLE, "same": []})


def test_a_retry_goes_on_at_the_branch_that_failed_and_names_it():
    processes = {name: [{**ERP, "name": name}] for name in "abc"}
    case = {
        "messages": [{"expect": {"outcome": "exhausted", "error": "(branch c)"}}],
        "mocks": {"b": [{"status": 500}, {}], "c": [{"status": 500}]},
        "calls": [{"step": name} for name in "abbcc"],
    }
    passes([multicast(*"abc")], case, ONCE, retryPolicy="p", processes=processes)


def test_a_branch_keeps_its_keys_when_another_is_put_before_it():
    processes = {"a": [{"call": "shared"}], "b": [{"call": "shared"}], "shared": [ERP]}
    (alone,) = keys([multicast("b")], ["erp"], processes=processes)
    first, second = keys([multicast("a", "b")], ["erp"] * 2, processes=processes)
    assert first != second == alone


@pytest.mark.parametrize(
    ("step", "part", "mistake"),
    [
        (split(parallel=65), [], "spec.steps[0].split.parallel: "),
        (split(size=0), [], "spec.steps[0].split.size: "),
        (split(gather={"as": "json", "separator": ","}), [], "gather.separator: applies only to as: text"),
        (split(gather={"as": "text", "root": "a"}), [], "gather.root: applies only to json and xml"),
        (split(gather={"as": "xml", "root": "a b"}), [], "gather.root: is no XML name"),
        (split(gather={"as": "xml", "root": "o:a"}), [], "gather.root: its prefix is not among"),
        (split(gather={"as": "json"}), [{"idempotent": {"key": "${ body }"}}], "inside a step with gather"),
        (split(parallel=64), [split(parallel=5, call="inner")], "320 would run at once; 256 may"),
        (multicast("part", "part"), [], "multicast.calls[1]: part is there already"),
        (multicast("prat"), [], "multicast.calls[0]: there is no process prat"),
        (multicast("part"), [multicast("part", "inner", parallel=2)], "in a cycle: part → part"),
        (multicast("part"), [{"amqp": QUEUE["amqp"]}], "is the flow's own source"),
    ],
)
def test_check_names_mistakes(step, part, mistake):
    checked = weir_on("check", BROKER, flow("f", QUEUE, [step], processes={"part": part, "inner": []}))
    assert mistake in checked.stderr


def test_text_parts_are_gathered_as_the_strings_that_they_were():
    steps, given = [split(gather={"as": "json"})], ["007", "12", "true", "", 'a"b', 12, None]
    gives(steps, {"json": given}, {"json": given}, processes={"part": []})


def test_parts_of_a_gathered_body_that_has_changed_get_other_keys():
    fetch = [{"name": "get", "http": {"url": "http://shop"}}, {"setBody": {"json": "${ response.json }"}}]
    steps = [multicast("fetch", gather={"as": "json"}), split()]
    mocks = {"get": [{"json": 1}, {"json": 2}], "erp": [{"status": 500}, {}]}
    found = keys(steps, ["get", "erp"] * 2, mocks=mocks, processes={"fetch": fetch, "part": [ERP]})
    assert found[1] != found[3]
