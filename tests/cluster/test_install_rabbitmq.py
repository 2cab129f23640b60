"""The chart's own RabbitMQ, for users who have no broker."""

import contextlib
import shutil

from support import ROOT, TOOLS, RabbitMQ, eventually, flow
from support.cluster import ClusterNetwork, Namespace, run
from support.process import signal_group, spawn
from support.rabbitmq import LIGHT

IMAGE = "localhost/rabbitmq:test"
SERVERS = TOOLS / "servers"

# With the paths of the official image.
START = f"""\
export HOME=/var/lib/rabbitmq RABBITMQ_MNESIA_BASE=/var/lib/rabbitmq/mnesia
export RABBITMQ_LOG_BASE=/tmp RABBITMQ_LOGS=- RABBITMQ_ENABLED_PLUGINS_FILE=/tmp/plugins
export PATH={SERVERS}/lib/erlang/bin:/usr/bin RUNNING_UNDER_SYSTEMD=true
export RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="{LIGHT} $RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS"
exec sh {SERVERS}/lib/rabbitmq/sbin/rabbitmq-server
"""


def load_rabbitmq(cluster, folder):
    """Packs the tests' RabbitMQ as an image, since the cluster may have no registry."""
    root = folder / "root"
    unneeded = shutil.ignore_patterns(
        "escript", "src", "doc", "examples", "*.a", "wx-*", "megaco-*", "rabbitmq_*-*"
    )
    for name in ("erlang", "rabbitmq"):
        shutil.copytree(SERVERS / "lib" / name, f"{root}{SERVERS}/lib/{name}", ignore=unneeded)
    for plugin in SERVERS.glob("lib/rabbitmq/plugins/rabbitmq_prelaunch-*"):
        shutil.copytree(plugin, f"{root}{plugin}")
    commands = [
        f"/usr/bin/{name}" for name in ("sh", "basename", "df", "dirname", "readlink", "sed", "uname")
    ]
    erlang = [*SERVERS.glob("lib/erlang/erts-*/bin/*"), *SERVERS.glob("lib/erlang/lib/*/priv/lib/*.so")]
    linked = run("ldd", *commands, *erlang, check=False).stdout.split()
    libraries = {word for word in linked if word.startswith("/") and not word.endswith(":")}
    run("cp", "--dereference", "--parents", "--target-directory", root, *commands, *libraries)
    (root / "bin").symlink_to("usr/bin")
    (root / "start").write_text(START)
    run(ROOT / "scripts/pack-image", root, IMAGE, folder / "image.tar", "/bin/sh", "/start")
    cluster.script("import", folder / "image.tar")
    shutil.rmtree(root)


def provide_disk(cluster, storage_class, number=1):
    """A volume of the storage class, in a folder on this worker that a pod makes."""
    name = f"{storage_class}-{number}"
    node, path = cluster.node(number), f"/var/lib/{name}"
    container = {
        "name": "make",
        "image": IMAGE,
        "command": ["uname"],
        "volumeMounts": [{"name": "d", "mountPath": "/d"}],
    }
    volumes = [{"name": "d", "hostPath": {"path": path, "type": "DirectoryOrCreate"}}]
    pod = {"nodeName": node, "restartPolicy": "Never", "containers": [container], "volumes": volumes}
    on_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    volume = {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "8Gi"},
        "local": {"path": path},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
    }
    Namespace(cluster, "default").apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod},
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume},
    )


@contextlib.contextmanager
def forwarded(ns):
    """The tests' RabbitMQ client, on a port that leads to the chart's RabbitMQ."""
    cluster = ns.cluster
    broker = RabbitMQ(ClusterNetwork(path=cluster.network.path))
    command = ["kubectl", "port-forward", "-n", ns.name, "service/weir-rabbitmq", f"{broker.port}:5672"]
    forward = spawn([*cluster.network.prefix, *command], broker.folder / "log", cluster.env)
    try:
        eventually(lambda: "Forwarding" in broker.log(), what="the port-forward")
        yield broker
    finally:
        signal_group(forward.pid)
        forward.wait()
        broker.close()


def test_the_charts_rabbitmq_serves_a_flow_and_keeps_messages_through_a_restart(release, ns, name, tmp_path):
    load_rabbitmq(release, tmp_path)
    provide_disk(release, name)
    rabbitmq = {"namespace": ns.name, "password": "change-me", "image": IMAGE, "storage": {"className": name}}
    values = {"rabbitmq": {"enabled": True, **rabbitmq}}

    # As on a first install, when the cluster does not know the MessageBroker's kind yet.
    release.helm("uninstall", "weir")
    release.kubectl("delete", "crd", "messagebrokers.weir.dev")
    release.install(values)
    created = ns.get("mb", "main")["metadata"]["uid"]
    release.install(values)
    assert ns.get("mb", "main")["metadata"]["uid"] == created

    source = {"amqp": {"broker": "main", "queue": "in"}}
    ns.apply(flow("relay", source, [{"amqp": {"broker": "main", "queue": "out"}}], workers={"count": 1}))
    ns.wait("relay")
    with forwarded(ns) as broker:
        broker.send("in", "kept")
        eventually(lambda: broker.depth("out") == 1, what="the message to be relayed")

    ns.kubectl("delete", "pod", "weir-rabbitmq-0")
    eventually(lambda: ns.kubectl("wait", "pod/weir-rabbitmq-0", "--for=condition=Ready"), 180)
    with forwarded(ns) as broker:
        assert broker.receive("out")[0].body == b"kept"
