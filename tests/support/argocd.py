"""Argo CD's controller and repository server as plain processes, run as the cluster's administrator."""

import json
import os
from pathlib import Path

import yaml

from .cluster import Cluster, Namespace
from .network import free_port
from .paths import ROOT, TOOLS
from .server import Server

HOME = TOOLS / "argocd"


class ArgoCD(Server):
    """It has Weir's health checks, and the project `default`."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.network)
        if not (HOME / "bin/argocd").exists():
            raise FileNotFoundError("Argo CD is not installed: run scripts/setup argocd")
        self.cluster = cluster
        self.namespace = Namespace(cluster, "argocd")

    def launch(self) -> None:
        self._configure()
        redis, repositories = str(free_port()), str(free_port())
        self.run([TOOLS / "redis/bin/redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", ""])
        self._run(
            "argocd-repo-server",
            f"--redis=127.0.0.1:{redis}",
            "--address=127.0.0.1",
            f"--port={repositories}",
            "--metrics-address=127.0.0.1",
            f"--metrics-port={free_port()}",
        )
        self._run(
            "argocd-application-controller",
            f"--redis=127.0.0.1:{redis}",
            f"--repo-server=127.0.0.1:{repositories}",
            f"--metrics-port={self.port}",
            "--namespace=argocd",
            "--app-resync=30",
            "--app-resync-jitter=0",
            "--persist-resource-health",
        )

    def probe(self) -> None:
        self.network.http(self.port, "/healthz")

    def _configure(self) -> None:
        argocd = self.namespace.create()
        argocd.kubectl("apply", "--server-side", "-k", HOME / "manifests/crds")
        argocd.kubectl("wait", "--for=condition=Established", "crd", "--all")
        argocd.kubectl("apply", "-k", HOME / "manifests/config")
        argocd.patch("secret", "argocd-secret", {"stringData": {"server.secretkey": "for tests"}})
        checks = argocd.kubectl("kustomize", ROOT / "deploy/argocd/health")
        argocd.kubectl("patch", "configmap", "argocd-cm", "--patch", checks)
        project = {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }
        kind = {"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject"}
        argocd.apply(kind | {"metadata": {"name": "default"}, "spec": project})
        config = yaml.safe_load(Path(self.cluster.env["KUBECONFIG"]).read_text())
        config["contexts"][0]["context"]["namespace"] = argocd.name
        (self.folder / "kubeconfig").write_text(json.dumps(config))

    def _run(self, program: str, *arguments: str) -> None:
        self.run(
            [HOME / "bin/argocd", *arguments],
            ARGOCD_BINARY_NAME=program,
            # `https://kubernetes.default.svc` then stands for the kubeconfig's cluster.
            ARGOCD_FAKE_IN_CLUSTER="true",
            ARGOCD_GPG_ENABLED="false",
            ARGOCD_SSH_DATA_PATH=f"{self.folder}/ssh",
            ARGOCD_TLS_DATA_PATH=f"{self.folder}/tls",
            ARGOCD_PLUGINSOCKFILEPATH=f"{self.folder}/plugins",
            ARGOCD_ASK_PASS_SOCK=f"{self.folder}/askpass.sock",
            KUBECONFIG=f"{self.folder}/kubeconfig",
            HOME=str(self.folder),
            TMPDIR=str(self.folder),
            PATH=f"{HOME}/bin:{TOOLS}/bin:{os.environ['PATH']}",
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "*"),
        )
