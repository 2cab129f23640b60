"""`weir test --trace`, and properties in expectations."""

from language.helpers import BROKER, QUEUE, SEND, gives, run_case, weir_on
from support import flow, policy, resource


def traced(steps, case, *others, **spec):
    test = resource("FlowTest", "t", {"flow": "f", "cases": [{"name": "case", **case}]})
    result = weir_on("test", BROKER, flow("f", QUEUE, steps, **spec), test, *others, options=("--trace",))
    assert result.returncode == 0, result.stdout + result.stderr
    return [line.removeprefix(" " * 6) for line in result.stdout.splitlines()[1:-1]]


def test_each_step_shows_what_it_changed():
    steps = [
        {"name": "note", "setProperties": {"order": "${ json.id }"}},
        {"name": "never", "when": "json.id > 9", "stop": {}},
        {"name": "erp", "http": {"url": "http://erp.example.com"}},
        {"name": "say", "log": {"message": "order ${ json.id }"}},
        {"name": "tidy", "removeHeaders": ["shop"]},
        {"name": "map", "setBody": {"json": {"n": "${ json.id }"}}},
    ]
    case = {"messages": [{"json": {"id": 7}, "headers": {"shop": "a"}}], "mocks": {"erp": [{"body": "ok"}]}}
    lines = traced(steps, case)
    assert lines[:2] == ["message-1, attempt 1, at 0s", "  arrived"]
    assert lines[lines.index('    header shop: "a"') + 1 :] == [
        '    body: {"id":7}',
        "  note",
        "    property order: 7",
        "  never (skipped)",
        "  erp",
        "    answer 200: ok",
        "  say",
        "    log: order 7",
        "  tidy",
        "    header shop: (removed)",
        "  map",
        '    body: {"n":7}',
        "  => done",
    ]


def test_each_attempt_shows_its_failure_the_answer_and_the_handlers():
    steps = [{"call": "deliver"}]
    spec = {
        "processes": {"deliver": [{"name": "erp", "http": {"url": "http://erp.example.com"}}]},
        "onError": [{"name": "tell", "log": {"message": "${ error.status }"}}],
        "retryPolicy": "p",
    }
    mocks = {"erp": [{"status": 500, "body": "later\n  => done\x1b[2J"}, {}]}
    retries = policy("p", maxRetries=1, backoff={"initial": "4s"})
    lines = traced(steps, {"messages": [{"body": "x"}], "mocks": mocks}, retries, **spec)
    assert lines[lines.index("  erp") :][:7] == [
        "  erp",
        "    answer 500: later",
        "    |   => done\\u001b[2J",
        "    FAILED: HTTP 500 from erp.example.com",
        "  tell",
        "    log: 500",
        "  => to be retried; erp failed: HTTP 500 from erp.example.com",
    ]
    assert "message-1, attempt 2, at 4s" in lines


def test_a_scripts_lines_are_shown_though_it_throws():
    source = "const o = {}; o.o = o; console.log('a', {b: 1}, null, o); throw new PermanentError('no')"
    lines = traced([{"script": {"source": source}}], {"messages": [{"expect": {"outcome": "exhausted"}}]})
    assert '    log: a {"b":1} null [an object that holds itself]' in lines


def test_a_script_that_prints_without_end_is_cut_short():
    source = "for (let i = 0; i < 1000; i++) console.warn(i)"
    lines = [line for line in traced([{"script": {"source": source}}], {"messages": [{}]}) if "log:" in line]
    assert lines[-2:] == ["    log: 99", "    log: … and 900 more lines"]


def test_what_a_script_prints_goes_nowhere_without_a_trace():
    result = run_case(
        [{"script": {"source": "console.log(message.body)"}}], {"messages": [{"body": "s3cret"}]}
    )
    assert result.returncode == 0
    assert "s3cret" not in result.stdout + result.stderr


def test_each_part_of_a_split_is_shown():
    steps, processes = [{"split": {"over": "json", "call": "one"}}], {"one": [SEND]}
    lines = traced(steps, {"messages": [{"json": [{"a": 1}, {"a": 2}]}]}, processes=processes)
    assert [line for line in lines if "body" in line][1:] == ['    body: {"a":1}', '    body: {"a":2}']


def test_properties_can_be_expected():
    steps = [{"setProperties": {"total": "${ json.a + 1 }", "names": "${ json.b }"}}]
    message = {"json": {"a": 1.5, "b": ["x"]}}
    gives(steps, message, {"properties": {"total": 2.5, "names": ["x"], "other": None}})
    result = run_case(
        steps, {"messages": [{**message, "expect": {"properties": {"total": "2.5", "gone": 1}}}]}
    )
    assert result.returncode == 1
    assert 'property total: expected "2.5", got 2.5' in result.stdout
    assert "property gone: expected 1, got null" in result.stdout
