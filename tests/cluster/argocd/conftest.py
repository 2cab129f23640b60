"""A cluster with no Weir yet, since Argo CD installs it. `make test-argocd` runs these tests."""

from collections.abc import Iterator

import pytest

from support.argocd import ArgoCD
from support.cluster import Cluster


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    with Cluster() as started:
        started.load_weir()
        yield started


@pytest.fixture(scope="session")
def argocd(cluster: Cluster) -> Iterator[ArgoCD]:
    with ArgoCD(cluster) as started:
        yield started
