"""Timers and folders, whose one worker is replaced while they go on."""

import time

from cluster.flows import evict, replaced, workers
from files.places import Folder
from files.ticks import assert_each_once, tick, ticking
from support import Reply, eventually, policy
from support.cluster import OPERATOR
from support.rig import backoff
from support.sftp import OpenSSH


def test_a_timer_with_no_database_ticks_once_across_a_rollout_an_eviction_and_a_suspension(ns, backend):
    backend.answer(500, 200)
    retries = policy("slow", backoff=backoff("1h"))
    ns.apply(retries, ticking(backend, {"interval": "200ms"}, retryPolicy="slow"))
    waiting = backend.wait(3)[0].headers["Id"]

    def suspend(_):
        ns.patch("iflow", "clock", {"spec": {"suspend": True}})
        eventually(lambda: not ns.pods("clock"))
        time.sleep(1)
        ns.patch("iflow", "clock", {"spec": {"suspend": False}})

    def roll_out(_):
        ns.patch("iflow", "clock", {"spec": {"concurrency": 2}})

    for disturb in (roll_out, lambda pod: evict(ns, pod), suspend):
        before = ns.wait("clock") and workers(ns, "clock")
        disturb(*before)
        replaced(ns, "clock", before)
        assert_each_once(backend, 0.2)
    held = ns.weir("retries", "list", "clock", "-o", "json").stdout
    assert waiting in held


def test_a_timer_loses_no_tick_when_no_operator_sees_its_worker_go(release, ns, backend):
    ns.apply(ticking(backend, {"interval": "500ms"}))
    (pod,) = ns.wait("clock") and workers(ns, "clock")
    backend.wait(2)
    release.system.kubectl("scale", "deployment/weir-operator", "--replicas=0")
    eventually(lambda: not release.system.items("pods", OPERATOR))
    ns.kubectl("delete", "pod", pod)
    gone = time.time()
    release.system.kubectl("scale", "deployment/weir-operator", "--replicas=1")

    def no_gap():
        ticks = sorted(set(map(tick, backend.requests)))
        return ticks[-1] > gone and len(ticks) == round((ticks[-1] - ticks[0]) / 0.5) + 1

    eventually(no_gap, 120)


def test_each_file_runs_once_across_a_rollout(cluster, ns, backend, tmp_path):
    backend.answer(Reply(delay=0.5))
    texts = [f"n{number:03}" for number in range(200)]
    with OpenSSH(cluster.network) as server:
        folder = Folder(server, "sftp", tmp_path / "in")
        folder.put(*texts)
        ns.apply(folder.documents(folder.call(backend), concurrency=1))
        before = ns.wait("inbox") and workers(ns, "inbox")
        backend.wait(1)
        ns.patch("iflow", "inbox", {"spec": {"concurrency": 2}})
        replaced(ns, "inbox", before)
        assert folder.texts()
        backend.answer(200)
        eventually(lambda: folder.texts("archive") == texts)
        assert sorted(request.text for request in backend.requests) == texts
        assert ns.weir("ping", "inbox").returncode == 0
