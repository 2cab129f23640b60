"""A team's commits, good and bad, through a real Argo CD and the Applications that Weir ships."""

import shutil

import pytest
import yaml

from cluster.flows import ONE, replaced, shows, workers
from support import ROOT, consistently, eventually, flow, policy
from support.cluster import run
from support.weir import Dumper

KUSTOMIZATION = {
    "resources": ["resources.yaml"],
    "components": ["../deploy/kustomize/names"],
    "configMapGenerator": [{"name": "scripts", "files": ["map.js"]}],
}


class Team:
    """A repository with Weir's chart and one flow, and the Applications `weir` and `orders`."""

    def __init__(self, argocd, ns, rabbitmq, backend, folder):
        self.argocd, self.ns, self.rabbitmq, self.backend, self.folder = argocd, ns, rabbitmq, backend, folder
        for each in ("charts", "crds", "deploy"):
            shutil.copytree(ROOT / each, folder / each, symlinks=True)
        (folder / "team").mkdir()
        (folder / "team/kustomization.yaml").write_text(yaml.dump(KUSTOMIZATION))
        self.git("init")
        self.write("first")

        chart, flows = yaml.safe_load_all((ROOT / "deploy/argocd/applications.yaml").read_text())
        del chart["spec"]["source"]["helm"]
        flows["spec"]["source"]["path"] = "team"
        flows["spec"]["destination"]["namespace"] = ns.name
        for each in (chart, flows):
            each["spec"]["source"]["repoURL"] = folder.as_uri()
        argocd.namespace.apply(chart, flows)

    def git(self, *arguments):
        identity = ("-c", "user.name=Team", "-c", "user.email=team@example.com")
        return run("git", *identity, *arguments, cwd=self.folder).stdout.strip()

    def write(self, word, script="message.body = '{}'", **spec):
        steps = [
            {"script": {"configMap": "scripts", "key": "map.js"}},
            {"name": "erp", "http": {"url": self.backend.url}},
        ]
        source = {"amqp": {"broker": "main", "queue": self.ns.name}}
        orders = flow("orders", source, steps, **{"workers": ONE, "retryPolicy": "standard"} | spec)
        documents = [*self.rabbitmq.documents(createQueues=True), policy("standard"), orders]
        (self.folder / "team/resources.yaml").write_text(yaml.dump_all(documents, Dumper=Dumper))
        (self.folder / "team/map.js").write_text(script.format(word))
        self.git("add", "--all")
        self.git("commit", "--message", word)

    def commit(self, word, **changes):
        self.write(word, **changes)
        self.refresh("orders")

    def refresh(self, application):
        annotation = "argocd.argoproj.io/refresh=normal"
        self.argocd.namespace.kubectl("annotate", "--overwrite", "application", application, annotation)

    def status(self, application="orders"):
        return self.argocd.namespace.status(application, "application")

    def becomes(self, wanted, application="orders", timeout=240):
        """Waits for this sync status and health at the last commit."""

        def check():
            status = self.status(application)
            sync, health = status.get("sync", {}), status.get("health", {})
            assert sync.get("revision") == self.git("rev-parse", "HEAD"), status
            assert f"{sync['status']} {health.get('status')}" == wanted, status
            return True

        eventually(check, timeout, f"{application} to be {wanted}")

    def complains(self, cause):
        def check():
            status = self.status()
            assert cause in f"{status.get('conditions')} {status.get('operationState', {}).get('message')}", (
                status
            )
            return True

        eventually(check, 120, f"Argo CD to say {cause}")

    def result(self):
        """What the flow makes of a message now."""
        count = len(self.backend.requests) + 1
        self.rabbitmq.send(self.ns.name, "in")
        return self.backend.wait(count, 120)[-1].text


@pytest.fixture
def team(argocd, ns, rabbitmq, backend, tmp_path):
    return Team(argocd, ns, rabbitmq, backend, tmp_path)


def test_good_commits_roll_out_and_bad_ones_leave_the_workers_alone(team, ns, backend):
    # Both Applications start at once, so the team's has to wait for the CRDs.
    team.becomes("Synced Healthy", "weir")
    team.becomes("Synced Healthy")
    assert team.result() == "first"
    for application in ("weir", "orders"):
        team.refresh(application)
    consistently(lambda: {team.status(it)["sync"]["status"] for it in ("weir", "orders")} == {"Synced"}, 5)

    before = workers(ns, "orders")
    team.commit("second")
    replaced(ns, "orders", before)
    team.becomes("Synced Healthy")
    assert team.result() == "second"

    # The prune takes the last good script's ConfigMap, and a new pod still runs that script.
    team.commit("broken script", script="let a = (")
    team.becomes("Synced Degraded")
    (scripts,) = (it for it in ns.items("configmaps") if it["metadata"]["name"].startswith("scripts"))
    assert scripts["data"] == {"map.js": "let a = ("}
    ns.kubectl("delete", "pod", *workers(ns, "orders"))
    assert team.result() == "second"

    before, generation = workers(ns, "orders"), ns.get("iflow", "orders")["metadata"]["generation"]
    team.commit("misspelt field", retryPolicy=None, retryPolicyy="standard")
    team.complains("retryPolicyy")
    assert ns.get("iflow", "orders")["metadata"]["generation"] == generation

    # The ten retries of a refused commit would take a quarter of an hour.
    team.commit("refused value", concurrency=0)
    team.complains("concurrency")
    assert team.status()["operationState"]["phase"] == "Running"
    team.commit("second")
    team.becomes("Synced Healthy")

    team.commit("misspelt policy", retryPolicy="standrad")
    team.becomes("Synced Degraded")
    assert team.result() == "second"
    team.commit("second")
    team.becomes("Synced Healthy")
    assert workers(ns, "orders") == before

    backend.answer(422)
    team.result()
    shows(ns, "orders", "422")
    team.refresh("orders")
    consistently(lambda: team.status()["health"]["status"] == "Healthy", 5)

    team.commit("second", suspend=True)
    team.becomes("Synced Suspended")
