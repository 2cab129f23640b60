# What is the same in every environment. Each needs a Secret `broker`, with a username and a password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [broker.yaml, policy.yaml, flow.yaml]
components: [../names]
