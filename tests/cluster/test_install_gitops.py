"""What Argo CD and Kustomize need: true health, any order of arrival, and no drift."""

import json

import pytest
import yaml

from support import ROOT, eventually, flow, policy, resource, secret, tool
from support.cluster import CHART, RELEASE, run

DEPLOY = ROOT / "deploy"


def lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{lua(key)}]={lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(lua, value)) + "}"
    return "nil" if value is None else json.dumps(value, ensure_ascii=False)


@pytest.fixture(scope="module")
def health():
    """Runs the shipped check on a resource as Argo CD does: in Lua 5.1, without the standard libraries."""
    checks = yaml.safe_load(run(tool("kubectl"), "kustomize", DEPLOY / "argocd/health").stdout)["data"]

    def check(found):
        script = checks[f"resource.customizations.health.weir.dev_{found['kind']}"]
        program = (
            f"local check = assert(loadstring({lua(script)}))\n"
            f"setfenv(check, {{obj = {lua(found)}, ipairs = ipairs}})\n"
            "local health = check() io.write(health.status, ': ', health.message)"
        )
        return run(tool("lua5.1"), "-", input=program).stdout

    return check


def test_argo_cd_reads_the_health_of_all_three_kinds(ns, rabbitmq, name, health):
    def becomes(kind, resource_name, verdict, cause=""):
        def check():
            said = health(ns.get(kind, resource_name))
            assert said.startswith(verdict) and cause in said, said
            return True

        eventually(check, 120, f"{kind}/{resource_name} to be {verdict}")

    source = {"amqp": {"broker": "main", "queue": name}}
    orders = flow("orders", source, [{"setHeaders": {"a": "b"}}], retryPolicy="p", workers={"count": 1})
    unseen = ns.apply(orders, flags=("-o", "json")).stdout
    assert health(json.loads(unseen)).startswith("Progressing")

    ns.apply(rabbitmq.documents())
    becomes("mb", "main", "Healthy")
    becomes("iflow", "orders", "Degraded", "RetryPolicy")
    ns.apply(policy("p"))
    becomes("rp", "p", "Healthy")
    becomes("iflow", "orders", "Degraded", f"queue {name} does not exist")
    rabbitmq.declare(name)
    becomes("iflow", "orders", "Healthy")

    edited = ns.kubectl(
        "patch", "iflow/orders", "--type=merge", "-p", '{"spec": {"suspend": true}}', "-o", "json"
    )
    assert health(json.loads(edited)).startswith("Progressing")
    becomes("iflow", "orders", "Suspended")

    ns.apply(resource("MessageBroker", "bad", {"type": "RabbitMQ", "url": "amqp://[nowhere"}))
    becomes("mb", "bad", "Degraded", "url")
    ns.apply(policy("bad", backoff={"initial": "1h", "max": "1s"}))
    becomes("rp", "bad", "Degraded", "max")


def overlay(name):
    return list(
        yaml.safe_load_all(run(tool("kubectl"), "kustomize", DEPLOY / "kustomize/overlays" / name).stdout)
    )


def test_resources_may_arrive_in_any_order_and_then_show_no_drift(ns, rabbitmq, backend):
    text = json.dumps(overlay("staging")).replace("amqp://rabbitmq:5672", rabbitmq.url)
    staging = json.loads(
        text.replace("http://erp", backend.url).replace('"queue": "orders', f'"queue": "{ns.name}')
    )
    by_kind = {it["kind"]: it for it in staging}
    # Each comes before what it needs, and the operator has seen it before the next comes.
    for kind in ("IntegrationFlow", "RetryPolicy", "MessageBroker"):
        ns.apply(by_kind[kind])
        eventually(
            lambda kind=kind: ns.items(kind)[0]["status"].get("conditions"), what=f"the {kind}'s status"
        )
    eventually(lambda: ns.pods("orders"), what="a worker")
    ns.apply(secret("broker", username=rabbitmq.username, password=rabbitmq.password))
    ns.wait("orders")
    rabbitmq.send(ns.name, "{}")
    assert backend.wait()[0].path == "/orders"

    ns.kubectl("diff", "-f", "-", input=yaml.dump_all(staging))


def test_the_production_overlay_is_valid_and_shows_no_drift(ns):
    production = DEPLOY / "kustomize/overlays/production"
    ns.kubectl("apply", "--server-side", "-k", production)
    ns.wait("main", kind="mb")
    ns.wait("standard", kind="rp")
    eventually(lambda: ns.status("orders").get("workers", {}).get("desired") == 2, what="the least workers")
    ns.kubectl("diff", "--server-side", "-k", production)


def test_the_chart_as_argo_cd_renders_it_shows_no_drift(cluster):
    rendered = cluster.helm("template", RELEASE, CHART, "--kube-version=1.34.0")
    # Helm's own annotations belong to another field manager, so they are no difference.
    cluster.kubectl("diff", "--server-side", "--field-manager=argocd-controller", "-f", "-", input=rendered)


def test_the_example_applications_point_at_what_the_repository_has():
    chart, flows = (
        it["spec"]["source"] for it in yaml.safe_load_all((DEPLOY / "argocd/applications.yaml").read_text())
    )
    values = json.dumps(chart["helm"]["valuesObject"])
    rendered = run(
        tool("helm"), "template", ROOT / chart["path"], "--kube-version=1.34.0", "-f", "-", input=values
    )
    assert "--worker-image=registry.example.com/weir:0.1.0" in rendered.stdout
    assert "IntegrationFlow" in run(tool("kubectl"), "kustomize", ROOT / flows["path"]).stdout
