# Lets flows and brokers name the ConfigMaps and Secrets that Kustomize generates. List it under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations: [references.yaml]
