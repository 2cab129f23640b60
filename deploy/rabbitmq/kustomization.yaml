# Three RabbitMQ nodes with TLS and quorum queues, and their MessageBroker. docs/install.md lists the Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cluster.yaml, broker.yaml]
images:
  - {name: rabbitmq, newName: docker.io/library/rabbitmq, newTag: "4.2"}
configMapGenerator:
  - name: rabbitmq
    files: [rabbitmq.conf, inter-node-tls.config]
