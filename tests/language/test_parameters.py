"""Parameters, value maps, and what scripts get of both."""

import pytest
import yaml

from language.helpers import (
    BROKER,
    QUEUE,
    SEND,
    config_map,
    gives,
    mistakes,
    passes,
    refused,
    run_case,
    weir_on,
)
from support import flow, run_weir

UNITS = {"units": {"values": {"PCE": "piece", "007": "bond", "7": {"factor": 1.5}, "": "empty"}}}


def value(expression):
    return [{"setBody": {"json": {"it": f"${{ {expression} }}"}}}]


def looks_up(spec, key, result, **files):
    case = {"messages": [{"json": key, "expect": {"body": result}}]}
    steps = [{"setBody": {"text": "${ lookup('m', json, default='-') }"}}]
    passes(steps, case, config_map("tables", **files), valueMaps={"m": {"configMap": "tables", **spec}})


@pytest.mark.parametrize(
    ("stored", "url", "queue"),
    [
        ({}, "https://dev.test/v1/7", "dev.f.default"),
        (
            {"erp": "https://prod.test:8443/v2\n", "stage": "prod"},
            "https://prod.test:8443/v2/7",
            "prod.f.default",
        ),
    ],
)
def test_the_same_flow_serves_each_environment(stored, url, queue):
    steps = [
        {"name": "erp", "http": {"url": "${ param.erp }/${ json.id }"}},
        {
            "name": "send",
            "amqp": {"broker": "main", "queue": "${ param.stage }.${ flow.name }.${ flow.namespace }"},
        },
    ]
    case = {
        "messages": [{"json": {"id": 7}}],
        "calls": [{"step": "erp", "to": url}, {"step": "send", "to": queue}],
    }
    parameters = {"values": {"erp": "https://dev.test/v1", "stage": "dev"}, "configMap": "stage"}
    passes(steps, case, config_map("stage", **stored), parameters=parameters)


@pytest.mark.parametrize(
    "queue", ["${ param.in-queue }", "${ param['in-queue'] | lower }", "{% if param.on %}orders{% endif %}"]
)
def test_a_parameter_names_the_source(queue):
    source = {"amqp": {"broker": "main", "queue": queue}}
    document = flow("f", source, [SEND], parameters={"values": {"in-queue": "orders", "on": True}})
    assert "then DLQ.orders" in weir_on("check", BROKER, document).stdout


def test_parameters_name_a_kafka_source_and_are_held_to_its_rules():
    def check(topic):
        source = {"kafka": {"cluster": {"url": "${ param.kafka }"}, "topic": topic}}
        values = {"kafka": "kafka://a.test:9092", "good": "orders", "bad": "a b"}
        return weir_on("check", BROKER, flow("f", source, [SEND], parameters={"values": values}))

    assert check("${ param.good }").returncode == 0
    assert "spec.from.kafka.topic: must match" in check("${ param.bad }").stderr
    assert "spec.from.kafka.topic: may hold parameters, but" in check("${ json.a }").stderr


def test_in_a_body_a_parameter_is_a_value():
    parameters = {
        "values": {"name": "A & ${ body }", "limit": 5, "on": True, "plants": ["1"]},
        "configMap": "c",
    }
    stored = config_map("c", limit="19.90\n", on="false", plants="[a, '007']")
    steps = [
        {"when": "param.on", "stop": {}},
        {"setHeaders": {"Xml": "${ param.name }"}},
        {"setBody": {"xml": "<a>${ param.name }</a>"}},
        {
            "setBody": {
                "json": ["${ body }", "${ param.limit }", "${ param.plants }", "${ param.x | default(1) }"]
            }
        },
    ]
    expect = {"body": '["<a>A &amp; ${ body }</a>",19.90,["a","007"],1]', "headers": {"Xml": "A & ${ body }"}}
    passes(steps, {"messages": [{"body": "", "expect": expect}]}, stored, parameters=parameters)


@pytest.mark.parametrize(
    ("step", "field"),
    [
        (
            {"http": {"url": "https://a.test", "auth": {"basic": {"secretName": "${ param.a }"}}}},
            "secretName",
        ),
        ({"http": {"url": "https://a.test", "tls": {"caSecretName": "${ flow.name }"}}}, "caSecretName"),
        ({"script": {"configMap": "${ param.a }", "key": "a.js"}}, "configMap"),
    ],
)
def test_a_parameter_names_no_secret_and_no_config_map(step, field):
    spec = {"parameters": {"values": {"a": "other"}}, "processes": {"text": [step]}}
    assert f"{field}: cannot hold a parameter" in mistakes([{"call": "text"}], **spec)


def test_a_parameter_that_is_called_like_a_reference_is_none():
    values = {"secretName": "a b", "configMap": "absent"}
    spec = {"parameters": {"values": values}, "valueMaps": {"values": {"values": values}}}
    gives(value("param.configMap"), {"body": ""}, {"json": {"it": "absent"}}, **spec)


@pytest.mark.parametrize(
    ("step", "mistake"),
    [
        (
            {"http": {"url": "${ param.ulr }"}},
            "steps[0].http.url: there is no parameter ulr; did you mean url?",
        ),
        ({"when": "param.other", "stop": {}}, "steps[0].when: there is no parameter other"),
        ({"log": {"message": "${ flow.nmae }"}}, "did you mean name?"),
        ({"http": {"url": "${ param.url }"}}, "must start with http"),
        ({"amqp": {"broker": "main", "queue": "${ param.code }"}}, "may not hold ${"),
        ({"amqp": {"broker": "main", "queue": "${ param.url }"}}, "would loop"),
        (value("lookup('unit', json)")[0], "there is no value map unit; did you mean units?"),
        (value("lookup('units', json, fallback=1)")[0], "default=value"),
    ],
)
def test_check_names_the_mistake(step, mistake):
    parameters = {"values": {"url": "in", "code": "${ body }"}}
    assert mistake in mistakes([step], parameters=parameters, valueMaps=UNITS)


def test_a_config_map_that_is_absent_or_does_not_fit_is_named():
    spec = {"parameters": {"values": {"n": 1}, "configMap": "stage"}}
    assert "ConfigMap stage is in none of the files" in mistakes(value("param.a"), **spec)
    assert "key n must be a number" in mistakes(value("param.n"), config_map("stage", n="many"), **spec)
    assert weir_on("check", BROKER, flow("f", QUEUE, value("param.n"), **spec)).returncode == 0
    result = run_case(value("param.n"), {"messages": [{"body": ""}]}, **spec)
    assert "ConfigMap stage is in none of the files" in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("key", "result"), [("PCE", "piece"), ("007", "bond"), (7, {"factor": 1.5}), ("pce", 0), (None, 0)]
)
def test_lookup(key, result):
    steps = value("lookup('units', json.key, default=0)")
    gives(steps, {"json": {"key": key}}, {"json": {"it": result}}, valueMaps=UNITS)


def test_a_missing_key_fails_and_is_not_quoted():
    error = "value map units lacks the key; add it, or default=..., in ${ lookup('units', body) }"
    gives(value("lookup('units', body)"), {"body": "PAL"}, refused(error), valueMaps=UNITS)


@pytest.mark.parametrize(
    ("key", "result"),
    [("0010", "0100"), ("10", "1.50"), ("NO", "yes"), ("1.10", "x"), ("1.1", "-"), ("true", "y")],
)
def test_yaml_keeps_its_spelling(key, result):
    table = "\ufeff0010: 0100\r\n10: 1.50\r\nNO: yes\r\n1.10: x\r\ntrue: y\r\n"
    looks_up({"key": "m.yaml"}, key, result, **{"m.yaml": table})


@pytest.mark.parametrize(
    ("spec", "table", "result"),
    [
        ({}, "\ufeffSAP;Shop\r\n 010 ; Stück\r\n;\r\n10;other\r\n010;Stück\r\n", "Stück"),
        ({"from": "sap"}, "Shop,SAP\nStück,010\nonly ours,\n", "Stück"),
        ({"from": "b", "to": "c"}, "a\tb\tc\n1\t010\tStück\n", "Stück"),
        ({}, "a;b;c\n010;1;2\n", '{"a":"010","b":"1","c":"2"}'),
        ({"csv": {"header": False}}, "010;Stück\n", "Stück"),
        ({"csv": {"charset": "windows-1252"}}, "a;b\r\n010;Stück\r\n".encode("windows-1252"), "Stück"),
        ({}, "a\tb\r\n010\tStück\r\n".encode("utf-16"), "Stück"),
    ],
)
def test_csv_as_a_spreadsheet_saves_it(spec, table, result):
    looks_up({"key": "Units.CSV", **spec}, "010", result, **{"Units.CSV": table})


def test_the_keys_of_a_config_map_are_a_table():
    looks_up({}, "010", "piece", **{"010": "piece\n"})


@pytest.mark.parametrize(
    ("spec", "mistake"),
    [
        ({"key": "twice.csv"}, "valueMaps.m: twice.csv gives the key 1 a second value, in row 2"),
        ({"key": "twice.csv", "to": "shopp"}, "did you mean shop?"),
        ({"key": "twice.yaml"}, "line 2"),
        ({"key": "twice.yaml", "from": "a"}, "holds CSV"),
        ({"key": "list.yaml"}, "must be a map"),
        ({"key": "twice.cvs"}, "did you mean twice.csv?"),
        ({"values": {}}, "set only one of"),
    ],
)
def test_check_names_a_flawed_table(spec, mistake):
    files = {"twice.csv": "sap;shop\n1;a\n1;b\n", "twice.yaml": "a: 1\na: 2\n", "list.yaml": "- a"}
    maps = {"m": {"configMap": "tables", **spec}}
    assert mistake in mistakes([SEND], config_map("tables", **files), valueMaps=maps)


def script(source, **modules):
    step = {"script": {"source": source, "modules": [{"configMap": "lib"}]}}
    return [step], config_map(
        "lib", **{f"{name}.js": code for name, code in modules.items()}, README="not code"
    )


def test_a_script_has_parameters_value_maps_and_modules_that_are_new_for_each_message():
    steps, modules = script(
        "message.json = [require('./units').of('PCE'), require('units.js').of('007'), require('count')(),"
        " lookup('units', 7).factor, lookup('units', 'x', null), param.stage, flow.name]",
        units="const count = require('count'); exports.of = (key) => lookup('units', key) + count()",
        count="let calls = 0; module.exports = () => ++calls // so far",
    )
    message = {"body": "", "expect": {"json": ["piece1", "bond2", 3, 1.5, None, "dev", "f"]}}
    passes(
        steps, {"messages": [message] * 2}, modules, valueMaps=UNITS, parameters={"values": {"stage": "dev"}}
    )


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("\nlookup('units', 'PAL')", "in line 2: value map units lacks the key"),
        ("lookup('other', 'a', 1)", "no value map of that name"),
        ("require('fs')", "there is no module fs"),
        ("require('a')", "PermanentError in line 2 of a.js: no"),
    ],
)
def test_a_script_that_lacks_something_fails_for_good(source, error):
    steps, modules = script(source, a="\nthrow new PermanentError('no')")
    passes(steps, {"messages": [{"body": "", "expect": refused(error)}]}, modules, valueMaps=UNITS)


def test_check_names_a_module_that_does_not_parse():
    steps, modules = script("", a="\nlet = = 1")
    assert "script.modules: a.js: SyntaxError in line 2" in mistakes(steps, modules)


@pytest.mark.parametrize(
    ("entry", "word"),
    [("010: a", "010"), ("NO: Norway", "NO"), ("a: 0100", "0100"), ("'a':  off", "off"), ("1.10: a", "1.10")],
)
def test_check_names_what_kubectl_would_read_otherwise(entry, word):
    def check(entry):
        document = flow("f", {"timer": {"interval": "1m"}}, [{"stop": {}}], valueMaps={"ü": {"values": "?"}})
        text = yaml.safe_dump(document, allow_unicode=True).replace("'?'", f"{{{entry}, 10: '010', 1.5: b}}")
        return run_weir("check", "-", input=text)

    assert f"put {word} in quotes" in check(entry).stderr
    assert check(entry.replace(word, f'"{word}"')).returncode == 0
