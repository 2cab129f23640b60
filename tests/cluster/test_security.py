"""Who can do what: the operator, authors who may not read every Secret, and viewers."""

import json

import pytest
import yaml

from support import ROOT, eventually, flow, policy, resource
from support.cluster import OPERATOR, SYSTEM

SOURCE = {"amqp": {"broker": "main", "queue": "orders"}}
RBAC = "rbac.authorization.k8s.io"
CONFIG_MAPS = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}


def grant(ns, user, *rules):
    """A user with the chart's edit role, and these rules."""
    role = {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": {"name": user}, "rules": list(rules)}
    ns.apply(role)
    ns.kubectl("create", "rolebinding", f"{user}-own", f"--role={user}", f"--user={user}")
    ns.kubectl("create", "rolebinding", f"{user}-edit", "--clusterrole=weir-edit", f"--user={user}")
    eventually(
        lambda: can(ns.as_user(user), "create", "integrationflows.weir.dev"), what="the roles to apply"
    )
    return ns.as_user(user)


def may_read(*names):
    return {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": list(names)}


def can(who, *action):
    return who.run("auth", "can-i", *action, check=False).stdout.strip() == "yes"


def caller(*secrets, url="https://erp.invalid", **spec):
    steps = [{"http": {"url": url, "auth": {"basic": {"secretName": name}}}} for name in secrets]
    return flow("caller", SOURCE, steps, **{"suspend": True, **spec})


def broker(secret, url="amqps://broker.invalid"):
    spec = {"type": "RabbitMQ", "url": url, "auth": {"sasl": {"secretName": secret}}}
    return resource("MessageBroker", "main", spec)


def refusal(who, document):
    done = who.apply(document, check=False)
    assert done.returncode, f"it was admitted: {done.stdout}"
    return done.stderr


def test_an_author_may_name_only_secrets_that_the_author_may_read(ns):
    ann = grant(ns, "ann", may_read("hers"))
    assert "it names the Secret theirs, which ann may not read" in refusal(ann, caller("hers", "theirs"))
    assert "it names the Secret theirs, which ann may not read" in refusal(ann, broker("theirs"))
    ann.apply(caller("hers", "hers"), broker("hers"), policy("p"))


def test_secrets_are_seen_in_processes_and_handlers_whatever_else_is_wrong_there(ns):
    ann = grant(ns, "ann", may_read("hers"))
    malformed = [
        {"http": ["a"], "mail": "a", "sftp": None, "ftp": {"secretName": 5}},
        {"soap": {"auth": {"basic": {"secretName": None}}}},
    ]
    for secret in ("theirs", "hers"):
        steps = [*malformed, *caller(secret)["spec"]["steps"]]
        for lists in ({"processes": {"p": steps}}, {"onPause": steps}):
            if secret == "theirs":
                assert "it names the Secret theirs" in refusal(ann, caller("hers", **lists))
            else:
                ann.apply(caller("hers", **lists))
                ns.wait("caller", "Stalled")


def test_an_author_cannot_point_anothers_credential_somewhere_new(ns):
    ann = grant(ns, "ann", may_read("hers"))
    ns.apply(caller("theirs"), broker("theirs"))
    assert "Secret theirs" in refusal(ann, caller("theirs", url="https://other.invalid"))
    assert "Secret theirs" in refusal(
        ann, caller("theirs", onError=[{"http": {"url": "https://other.invalid"}}])
    )
    assert "Secret theirs" in refusal(ann, broker("theirs", url="amqps://other.invalid"))

    # What is needed in an incident sends it nowhere new.
    ann.patch("iflow", "caller", {"spec": {"suspend": False}})
    ann.patch("iflow", "caller", {"spec": {"suspend": True}, "metadata": {"annotations": {"a": "b"}}})
    ann.kubectl("delete", "iflow/caller", "mb/main")


def test_many_secrets_stay_within_the_api_servers_budget(ns):
    names = [f"s{n}" for n in range(21)]
    ann = grant(ns, "ann", may_read(*names))
    ann.apply(caller(*names[:20], *names[:20]))
    assert "Secret theirs" in refusal(ann, caller(*names[:19], "theirs"))
    assert "more than 20 Secrets" in refusal(ann, caller(*names))
    grant(ns, "bob", may_read()).apply(caller(*names))


def naming(schema, secret):
    """For each string in the schema whose name speaks of a Secret, a value that sets only that one."""
    for field, inner in schema.get("properties", {}).items():
        if "secret" in field.lower():
            yield {field: secret}
        yield from ({field: value} for value in naming(inner, secret))
    if "items" in schema:
        yield from ([{}, value] for value in naming(schema["items"], secret))
    if isinstance(schema.get("additionalProperties"), dict):
        yield from ({"any": value} for value in naming(schema["additionalProperties"], secret))


@pytest.mark.parametrize("kind", ["IntegrationFlow", "MessageBroker"])
def test_every_field_that_names_a_secret_is_checked(cluster, ns, kind):
    # The installed policy, on a twin of the kind that has no schema: so one field can be set alone.
    plural, group = f"{kind.lower()}s", f"{ns.name}.weir.dev"
    crd = yaml.load((ROOT / f"crds/{plural}.yaml").read_text(), yaml.CSafeLoader)["spec"]
    specs = list(naming(crd["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], "theirs"))
    # The CRD spells a step out only under `steps`.
    for steps in [spec["steps"] for spec in specs if "steps" in spec]:
        specs += [
            {"processes": {"any": steps}},
            {"onError": steps},
            {"onExhausted": steps},
            {"onPause": steps},
        ]
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": anything}
    twin = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Twin", "plural": "twins"},
        "versions": [version],
    }
    rules = ns.get("validatingadmissionpolicy", f"weir-{kind.lower()}-secrets")["spec"]
    rules["matchConstraints"]["resourceRules"][0] |= {"apiGroups": [group], "resources": ["twins"]}
    admission = "admissionregistration.k8s.io/v1"
    made = [
        {"apiVersion": api_version, "kind": made_kind, "metadata": {"name": f"twins.{group}"}, "spec": spec}
        for api_version, made_kind, spec in [
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", twin),
            (admission, "ValidatingAdmissionPolicy", rules),
            (
                admission,
                "ValidatingAdmissionPolicyBinding",
                {"policyName": f"twins.{group}", "validationActions": ["Deny"]},
            ),
        ]
    ]
    ann = grant(ns, "ann", {"apiGroups": [group], "resources": ["twins"], "verbs": ["*"]})
    twins = [
        {"apiVersion": f"{group}/v1", "kind": "Twin", "metadata": {"name": f"n{n}"}, "spec": spec}
        for n, spec in enumerate(specs)
    ]

    def all_are_refused():
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": twins})
        done = ann.run("create", "--dry-run=server", "--validate=false", "-f", "-", input=listed, check=False)
        assert done.stderr.count("it names the Secret theirs") == len(twins) > 0, (
            done.stdout + done.stderr[:2000]
        )
        return True

    ns.apply(made)
    try:
        eventually(all_are_refused, what="the twin's policy to refuse each")
    finally:
        cluster.kubectl("delete", "--wait=false", "-f", "-", input=yaml.dump_all(made))


def test_an_author_cannot_write_a_plan_but_can_write_a_script(ns, rabbitmq, name):
    ann = grant(ns, "ann", CONFIG_MAPS)
    source = {"amqp": {"broker": "main", "queue": name}}
    ns.apply(rabbitmq.documents(createQueues=True))
    # The broker is there to be used: its Secret reaches the worker, and never the author.
    ann.apply(flow("orders", source, [{"setHeaders": {"a": "b"}}], workers={"count": 1}))
    ns.wait("orders")
    assert not can(ann, "get", "secret/main") and not can(ann, "create", "pods", "--subresource=exec")

    (plan,) = [it for it in ns.items("configmaps") if "plan.json" in it.get("data", {})]
    assert plan["immutable"]
    forged = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": plan["metadata"]["name"]}}
    for content in ({"data": {"plan.json": "{}"}}, {"binaryData": {"plan.json": "e30="}}):
        done = ann.run("replace", "--force", "-f", "-", input=json.dumps(forged | content), check=False)
        assert done.returncode and "a flow's plan" in done.stderr
    copy = forged | {"metadata": {"name": "orders-copy-0123456789abcdef"}, "data": {"map.js": ""}}
    assert "a flow's plan" in refusal(ann, copy)
    ann.kubectl("create", "configmap", "scripts", "--from-literal=map.js=")


def test_the_operator_has_no_access_to_secrets(ns):
    operator = ns.as_user(f"system:serviceaccount:{SYSTEM}:weir-operator")
    assert can(operator, "watch", "integrationflows.weir.dev")
    rights = operator.kubectl("auth", "can-i", "--list")
    assert "secrets" not in rights and "*" not in "".join(
        line.split()[0] for line in rights.splitlines()[1:] if line[0] != " "
    )
    assert not can(operator, "patch", "integrationflows.weir.dev")
    assert not can(operator, "create", "pods", "--subresource=exec")


def test_the_operator_runs_twice_as_a_restricted_pod(cluster):
    def running():
        pods = [
            pod
            for pod in cluster.system.items("pods", OPERATOR)
            if "deletionTimestamp" not in pod["metadata"]
        ]
        return [pod["status"]["phase"] for pod in pods] == ["Running"] * 2

    eventually(running, what="two operators")
    assert (
        cluster.system.get("namespace", SYSTEM)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"]
        == "restricted"
    )


def test_kubernetes_own_roles_take_in_weirs_resources(ns):
    for role in ("view", "edit", "admin"):
        ns.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    viewer, editor, admin = map(ns.as_user, ("view", "edit", "admin"))
    for author in (editor, admin):
        eventually(lambda author=author: author.apply(caller("any"), broker("any"), policy("p")))
    assert len(viewer.items("weir")) == 3
    assert "Forbidden" in refusal(viewer, policy("q"))
    assert not can(editor, "patch", "integrationflows.weir.dev", "--subresource=status")
