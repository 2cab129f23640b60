# Collect events into batches of 100, or of five minutes, and post each batch as one JSON list.
# Needs the broker of retry.yaml and the Secret postgres.
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: event-batches}
spec:
  from:
    amqp: {broker: main, queue: meter-events}
  store: {secretName: postgres}
  workers: {count: 3}
  steps:
    - aggregate: {size: 100, timeout: 5m, call: deliver}
  processes:
    deliver:
      - name: warehouse
        http: {url: "https://warehouse.example.com/events"}
