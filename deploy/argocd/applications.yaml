# Weir itself, and one team's flows. Put your own repository and image in place of example.com's.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: weir, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/weir.git
    targetRevision: HEAD
    path: charts/weir
    helm:
      valuesObject:
        image: {repository: registry.example.com/weir, tag: 0.1.0}
  destination: {server: "https://kubernetes.default.svc", namespace: weir-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    retry: {limit: 10, refresh: true}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: orders, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/weir.git
    targetRevision: HEAD
    path: deploy/kustomize/overlays/production
  destination: {server: "https://kubernetes.default.svc", namespace: orders}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # A client-side apply drops a misspelt field without a word.
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    # On a new cluster, until the other application has brought the CRDs. Each retry takes the latest commit,
    # so a bad one does not hold up its own revert.
    retry: {limit: 10, refresh: true}
