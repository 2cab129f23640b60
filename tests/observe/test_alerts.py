"""The chart's alert rules and dashboard, checked by promtool."""

import json
import re
import subprocess

import pytest
import yaml

from support import ROOT, tool

CHART = ROOT / "charts/weir"
FLOW = 'namespace="shop", flow="orders"'
BROKER = 'namespace="shop", broker="main"'


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def rendered():
    on = "monitoring.rules.enabled=true,monitoring.dashboard.enabled=true"
    only = ["-s", "templates/alerts.yaml", "-s", "templates/dashboard.yaml"]
    output = run(tool("helm"), "template", "weir", CHART, "--set", on, *only)
    return {document["kind"]: document for document in yaml.safe_load_all(output)}


def worker(metric, labels="", pod="a"):
    return f'{metric}{{{FLOW}, pod="{pod}", {labels}}}'


def state(name):
    return f'weir_operator_flow_state{{{FLOW}, state="{name}"}}'


def connections(required):
    return {
        f"weir_operator_broker_connections_required{{{BROKER}}}": f"{required}x60",
        f"weir_operator_broker_connections_limit{{{BROKER}}}": "50x60",
    }


FAILED = worker("weir_poll_status", 'status="Failed"')
BLOCKED = worker("weir_held_messages", 'reason="blocked"')
DEAD = worker("weir_dead_letters_total")
POLLING = worker("weir_poll_status", 'status="Successful"')
LEADER = 'weir_operator_leader{pod="operator"}'


def ends(value, minute):
    return f"{value}x{minute} stale"


# Series with a value each minute, and the alerts that fire after 30 minutes.
# An operator leads unless the case says otherwise.
CASES = {
    "a worker cannot poll": ({FAILED: "0x20 1x20"}, "WeirFlowNotPolling"),
    "a reconnect": ({FAILED: "0x27 1 1 1 0"}, None),
    "not ready": ({state("ready"): "0x60", state("suspended"): "0x60", POLLING: "0x60"}, "WeirFlowNotReady"),
    "no worker": ({state("suspended"): "0x60", POLLING: ends(1, 20)}, "WeirNoWorkerAnswers"),
    "a worker is replaced": ({state("suspended"): "0x60", POLLING: ends(1, 27)}, None),
    "a deleted flow": ({state("suspended"): ends(0, 5), POLLING: ends(1, 5)}, None),
    "only a standby operator": ({LEADER: "0x60"}, "WeirNoOperator"),
    "a change of leader": ({LEADER: "1x27 0 0 0 1x9"}, None),
    "no operator": ({LEADER: ends(1, 5), state("suspended"): ends(0, 5), POLLING: "1x60"}, "WeirNoOperator"),
    "no operator, and much later no worker": (
        {LEADER: ends(1, 2), state("suspended"): ends(0, 2), POLLING: ends(1, 20)},
        "WeirNoOperator WeirNoWorkerAnswers",
    ),
    "no operator, after a flow was deleted": (
        {LEADER: ends(1, 8), state("suspended"): ends(0, 5), POLLING: ends(1, 5)},
        "WeirNoOperator",
    ),
    "suspended": ({state("ready"): "0x60", state("suspended"): "1x60"}, None),
    "paused": ({worker("weir_paused"): "1x60", worker("weir_paused", pod="b"): "0x60"}, "WeirFlowPaused"),
    "blocked": ({BLOCKED: "1x60", worker("weir_degraded"): "1x60"}, "WeirFlowBlocked"),
    "degraded": ({BLOCKED: "0x60", worker("weir_degraded"): "1x60"}, "WeirFlowDegraded"),
    "waiting for a retry": ({worker("weir_held_messages", 'reason="retry"'): "9x60"}, None),
    "a new dead letter": ({DEAD: "3x25 4x20"}, "WeirNewDeadLetters"),
    "a dead letter before the first scrape": ({DEAD: "_x25 1x20"}, "WeirNewDeadLetters"),
    "old dead letters": ({DEAD: "3x60"}, None),
    "a restart": ({DEAD: "3x25 0x20"}, None),
    "gaps": ({worker("weir_message_log_gaps_total"): "0x25 70x20"}, "WeirMessageLogGaps"),
    "near the limit": (connections(46), "WeirNearConnectionLimit"),
    "room to spare": (connections(30), None),
}


def expected(rule):
    """The alert as a person gets it."""
    labels = {"namespace": "shop", "broker": "main", "flow": "orders"}
    about = {name: value for name, value in labels.items() if name in rule["expr"]}
    words = {f"$labels.{name}": value for name, value in about.items()} | {
        "$value | humanizePercentage": "92%"
    }
    texts = {k: re.sub("{{ (.*?) }}", lambda it: words[it[1]], v) for k, v in rule["annotations"].items()}
    return {"exp_labels": about | rule["labels"], "exp_annotations": texts}


def test_each_alert_fires_when_it_should_and_only_then(rendered, tmp_path):
    spec = rendered["PrometheusRule"]["spec"]
    rules = {rule["alert"]: rule for rule in spec["groups"][0]["rules"] if "alert" in rule}
    cases = {
        case: ({LEADER: "1x60"} | series, (firing or "").split()) for case, (series, firing) in CASES.items()
    }
    assert set(rules) == {alert for _, firing in cases.values() for alert in firing}
    tests = [
        {
            "name": case,
            "interval": "1m",
            "input_series": [{"series": each, "values": values} for each, values in series.items()],
            "alert_rule_test": [
                {"eval_time": "30m", "alertname": name, "exp_alerts": [expected(rule)] * (name in firing)}
                for name, rule in rules.items()
            ],
        }
        for case, (series, firing) in cases.items()
    ]
    (tmp_path / "rules.yaml").write_text(yaml.dump(spec))
    (tmp_path / "tests.yaml").write_text(yaml.dump({"rule_files": ["rules.yaml"], "tests": tests}))
    run(tool("promtool"), "test", "rules", "tests.yaml", cwd=tmp_path)


def test_the_dashboard_asks_valid_questions(rendered, tmp_path):
    dashboard = json.loads(rendered["ConfigMap"]["data"]["weir.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    rules = [{"record": f"q{n}", "expr": re.sub(r"\$__\w+", "5m", query)} for n, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"{len(queries)} rules found" in run(tool("promtool"), "check", "rules", tmp_path / "rules.yaml")
