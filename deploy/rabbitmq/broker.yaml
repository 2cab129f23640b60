apiVersion: weir.dev/v1alpha1
kind: MessageBroker
metadata: {name: main}
spec:
  type: RabbitMQ
  url: amqps://rabbitmq
  tls: {caSecretName: rabbitmq-ca}
  auth:
    sasl: {secretName: rabbitmq-login}
  createQueues: true
