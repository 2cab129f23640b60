# Each row of each CSV file in a partner's zip becomes a message.
# Needs the broker of retry.yaml, and the Secret partner with username and privateKey.
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: store-sales}
spec:
  from:
    sftp:
      url: sftp://sftp.example.com/outbox
      secretName: partner
      knownHosts: SHA256:2RZy9pWVe6l6n6FcK1fKDebgNacJ1bQ3w1YoZVLcO0k
      pattern: "sales-*.zip"
  steps:
    - split: {zip: {pattern: "*.csv"}, call: file}
  processes:
    file:
      - split: {csv: {columns: [article, sold]}, call: row}
    row:
      - name: publish
        amqp: {broker: main, queue: sales}
