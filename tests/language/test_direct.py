"""Flows that call flows."""

import pytest

from language.helpers import BROKER, QUEUE, SEND, passes, refused, run_case, weir_on
from language.test_parts import ERP, keys
from support import flow, resource

STOP = {"stop": {}}


def called(name, *steps, **spec):
    return flow(name, {"direct": {"address": f"/{name}"}}, list(steps), **spec)


def direct(name, **more):
    return {"direct": {"address": f"/{name}", **more}}


def append(text):
    return {"setBody": {"text": "${ body }" + text}}


def ends(steps, body, *others, given="", **spec):
    passes(steps, {"messages": [{"body": given, "expect": {"body": body}}]}, *others, **spec)


def test_a_called_flow_works_on_the_callers_message_and_its_stop_returns():
    a = called("a", append("a"), direct("b"), {"call": "p"}, append("never"), processes={"p": [STOP]})
    b = called("b", append("b of ${ flow.name }, ${ property.x };"))
    steps = [{"setProperties": {"x": 1}}, direct("a"), {"call": "p"}, direct("b")]
    ends(steps, "ab of f, 1;pb of f, 1;", a, b, processes={"p": [append("p")]})


def test_each_flow_keeps_its_own_parameters_maps_and_namespaces():
    def names(own):
        return {
            "parameters": {"values": {"queue": own}},
            "valueMaps": {"m": {"values": {"k": own}}},
            "namespaces": {"n": f"urn:{own}"},
        }

    steps = [
        {"setHeaders": {"Seen": "${ param.queue } ${ lookup('m', 'k') } ${ xpath('count(//n:x)') }"}},
        {"name": "send", "amqp": {"broker": "main", "queue": "${ param.queue }"}},
    ]
    calls = [
        {"step": "a/send", "to": "theirs", "headers": {"Seen": "theirs theirs 1"}},
        {"step": "send", "to": "ours", "headers": {"Seen": "ours ours 0"}},
    ]
    case = {"messages": [{"body": '<x xmlns="urn:theirs"/>'}], "calls": calls}
    passes([direct("a"), *steps], case, called("a", *steps, **names("theirs")), **names("ours"))


def test_a_failure_names_the_called_flows_step_and_is_the_callers_to_retry_or_catch():
    a, mocks = called("a", {"http": ERP["http"]}), {"a/steps[0]": [{"status": 500}, {}]}
    expect = {"attempts": 2, "error": "a/steps[0]: HTTP 500"}
    passes([direct("a")], {"messages": [{"expect": expect}], "mocks": mocks}, a)
    case = {"messages": [{"expect": {"attempts": 1, "body": "a/steps[0]"}}], "mocks": mocks}
    passes([direct("a") | {"catch": "p"}], case, a, processes={"p": [append("${ error.step }")]})


def test_a_called_flow_sees_the_error_and_cannot_end_its_callers_message():
    report = called("report", {"setBody": {"text": "${ error.message }"}}, SEND, STOP)
    case = {"messages": [{"expect": refused("no")}], "calls": [{"step": "report/send", "body": "no"}]}
    passes([{"fail": {"message": "no", "permanent": True}}], case, report, onExhausted=[direct("report")])


def test_each_call_of_a_flow_has_keys_of_its_own():
    expected = [{"step": "a/erp", "headers": {"Idempotency-Key": "?"}}] * 2
    out = run_case([direct("a"), direct("a")], {"messages": [{}], "calls": expected}, called("a", ERP)).stdout
    found = {line.split("got ")[1] for line in out.splitlines() if "Idempotency-Key" in line}
    assert len(found - set(keys([ERP], ["erp"]))) == 2


def test_a_computed_address_is_held_to_the_allowed_ones():
    steps = [direct("${ body }", allowedAddresses=["/a", "/b"])]
    flows = [called(name, append("!" + name)) for name in "abc"]
    ends(steps, "b!b", *flows, given="b")
    passes(steps, {"messages": [{"body": "c", "expect": refused("not among direct.allowed")}]}, *flows)


def test_a_called_flow_can_be_tested_alone():
    test = resource("FlowTest", "t", {"flow": "a", "cases": [{"name": "c", "messages": [{}]}]})
    assert "1 passed" in weir_on("test", called("a", append("a")), test).stdout


def test_check_counts_a_called_flows_brokers_and_database_for_its_callers():
    timer, other = {"timer": {"interval": "1m"}}, {**BROKER, "metadata": {"name": "other"}}
    steps = [{"amqp": {"broker": "other", "queue": "out"}}, {"store": {"write": "parked"}}]
    flows = [called("a", *steps, store={"secretName": "db"}), flow("f", timer, [direct("a")])]
    lines = weir_on("check", other, *flows, options=("--nodes", "3")).stdout.splitlines()
    assert lines[0] == "flow a: runs within f"
    assert lines[1].endswith("; 1 worker, 1 connection")
    assert lines[2] == "broker other: 1 connection"


def test_a_cluster_lends_no_database_to_a_flow_that_names_none():
    flows = [
        called("a", {"store": {"write": "parked"}}),
        flow("f", QUEUE, [direct("a")], store={"secretName": "db"}),
    ]
    assert weir_on("check", BROKER, *flows).stdout.count("fit for weir run only") == 2


@pytest.mark.parametrize(
    ("steps", "others", "mistake"),
    [
        (
            [direct("erors")],
            [called("errors", STOP)],
            "no flow with the address /erors; did you mean /errors?",
        ),
        ([direct("a")], [called("a", direct("b")), called("b", direct("a"))], "in a cycle: a → b → a"),
        ([direct("a")], [called("a", direct("a"))], "in a cycle: a → a"),
        (
            [direct("a")],
            [called("a", STOP), {**called("a", STOP), "metadata": {"name": "b"}}],
            "steps[0].direct.address: flows a and b have the same address, /a",
        ),
        ([direct("${ body }")], [], "direct.allowedAddresses: is required"),
        ([direct("${ body }", allowedAddresses=["/a"])], [], "allowedAddresses[0]: there is no flow"),
        ([direct("a", allowedAddresses=["/a"])], [called("a", STOP)], "allowedAddresses: has no effect"),
        ([direct("a", linked={"/a": "p"})], [called("a", STOP)], "there is no field linked"),
        ([STOP], [called("a", STOP, onError=[STOP])], "spec.onError: has no effect"),
        ([STOP], [called("a", STOP, concurrency=2)], "spec.concurrency: has no effect"),
        ([STOP], [called("a", STOP, workers={"count": 1})], "spec.workers: has no effect"),
        ([direct("a")], [called("a", {"amqp": QUEUE["amqp"]})], "is the flow's own source"),
        (
            [direct("a"), {"call": "a/processes.p"}],
            [called("a", {"call": "p"}, processes={"p": [ERP]})],
            "there is no process a/processes.p",
        ),
        (
            [direct("a"), {"store": {"get": "parked", "id": "1"}}],
            [called("a", STOP, store={"secretName": "db"})],
            "spec.store: must be the same as that of flow a",
        ),
    ],
)
def test_check_names_mistakes(steps, others, mistake):
    assert mistake in weir_on("check", BROKER, flow("f", QUEUE, steps), *others).stderr


@pytest.mark.parametrize(
    "flawed", [{"when": "(", **STOP}, {"stpo": {}}, {"amqp": {"broker": "b", "queue": "q"}}]
)
def test_a_mistake_in_a_called_flow_is_told_once(flawed):
    callers = [flow(name, QUEUE, [direct("a")]) for name in "fgh"]
    (line,) = weir_on("check", BROKER, called("a", flawed), *callers).stderr.splitlines()
    assert "spec.steps[0]." in line


def test_a_called_flow_may_look_up_its_callers_name():
    send = {"name": "send", "amqp": {"broker": "main", "queue": "${ lookup('teams', flow.name) }"}}
    errors = called("errors", send, valueMaps={"teams": {"values": {"f": "sales"}}})
    passes([direct("errors")], {"messages": [{}], "calls": [{"step": "errors/send", "to": "sales"}]}, errors)
    checked = weir_on("check", BROKER, flow("unlisted", QUEUE, [direct("errors")]), errors)
    assert checked.returncode == 1 and "value map teams lacks the key" in checked.stderr
