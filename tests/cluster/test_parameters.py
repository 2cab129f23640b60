"""Parameters, value maps and imported schemas, through the API server, the operator and a read-only pod."""

from cluster.flows import ONE, config_map, replaced, shows, workers
from cluster.test_security import CONFIG_MAPS, grant, may_read, refusal
from support import flow, secret

SCHEMA = '<schema xmlns="http://www.w3.org/2001/XMLSchema">{}</schema>'


def test_a_flow_takes_its_names_from_its_environment(ns, rabbitmq, backend, name):
    files = {
        "units.csv": "sap;shop\r\n010;piece\r\n",
        "main.xsd": SCHEMA.format('<include schemaLocation="unit.xsd"/>'),
        "unit.xsd": SCHEMA.format('<element name="Unit" type="string"/>'),
    }
    steps = [
        {"setBody": {"xml": "<Unit>{% for key in json %}${ lookup('units', key) }{% endfor %}</Unit>"}},
        {"validate": {"xsd": {"configMap": "files", "key": "main.xsd", "imports": [{"configMap": "files"}]}}},
        {"http": {"url": "${ param.erp }/${ flow.name }"}},
    ]
    orders = flow(
        "orders",
        {"amqp": {"broker": "main", "queue": "${ param.queue }"}},
        steps,
        parameters={"values": {"queue": "unused"}, "configMap": "stage"},
        valueMaps={"units": {"configMap": "files", "key": "units.csv"}},
        workers=ONE,
    )
    stage = config_map("stage", {"queue": name})
    ns.apply(rabbitmq.documents(createQueues=True), config_map("files", files), stage, orders)
    shows(ns, "orders", "there is no parameter erp")

    ns.apply(config_map("stage", {"queue": name, "erp": f"{backend.url}/test"}))
    first = ns.wait("orders") and workers(ns, "orders")
    rabbitmq.send(name, '["010"]')
    assert [(it.path, it.text) for it in backend.wait(1)] == [("/test/orders", "<Unit>piece</Unit>")]
    pinged = ns.weir("ping", "main").stdout
    assert name in pinged and "param" not in pinged

    ns.apply(config_map("stage", {"queue": name, "erp": f"{backend.url}/prod"}))
    replaced(ns, "orders", first)
    rabbitmq.send(name, '["010"]')
    assert backend.wait(2)[-1].path == "/prod/orders"


def test_the_api_server_takes_parameters_where_it_checks_a_pattern(ns):
    cluster = {"url": "${ param.kafka }", "tls": {"caSecretName": "ca"}}
    source = {"kafka": {"cluster": cluster, "topic": "${ param.topic }"}}
    values = {"kafka": "kafka://127.0.0.1:9", "topic": "orders"}
    ns.apply(flow("orders", source, [{"stop": {}}], parameters={"values": values}))
    shows(ns, "orders", "tls and clientCertificate need kafkas://")


def test_only_a_guarded_config_map_says_where_a_secret_goes(ns, rabbitmq, backend, name):
    def stage(labels=None, **data):
        return config_map("stage", data) | {"metadata": {"name": "stage", "labels": labels or {}}}

    def called():
        count = len(backend.requests) + 1
        rabbitmq.send(name, "in")
        return backend.wait(count)[-1].path

    ann, guard = grant(ns, "ann", CONFIG_MAPS), {"weir.dev/guarded": "true"}
    erp = {"http": {"url": "${ param.erp }/${ param.path }", "auth": {"bearer": {"secretName": "erp"}}}}
    parameters = {"values": {"erp": backend.url}, "configMap": "stage"}
    source = {"amqp": {"broker": "main", "queue": name}}
    ann.apply(stage(path="one"))
    ns.apply(rabbitmq.documents(createQueues=True), secret("erp", token="t"))
    ns.apply(flow("orders", source, [erp], parameters=parameters, workers=ONE))
    before = ns.wait("orders") and workers(ns, "orders")

    ann.apply(stage(path="two", erp="http://127.0.0.1:9"))
    shows(ns, "orders", "spec.steps[0].http.url", "ConfigMap stage needs the label weir.dev/guarded=true")
    assert (called(), workers(ns, "orders")) == ("/one", before)
    assert "weir.dev/guarded" in refusal(ann, stage(guard, path="two", erp="http://127.0.0.1:9"))

    ns.apply(flow("orders", source, [erp], parameters={"configMap": "stage"}, workers=ONE))
    grant(ns, "bob", CONFIG_MAPS, may_read()).apply(stage(guard, path="three", erp=backend.url))
    replaced(ns, "orders", before)
    assert called() == "/three"
    for labels in (guard, None):
        assert "weir.dev/guarded" in refusal(ann, stage(labels, path="three", erp="http://127.0.0.1:9"))
    ann.kubectl("annotate", "configmap", "stage", "a=b")
