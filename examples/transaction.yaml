# Send each item of an order to the warehouse and to billing: all of them, or none. Needs the Secret artemis.
apiVersion: weir.dev/v1alpha1
kind: MessageBroker
metadata: {name: artemis}
spec:
  type: Artemis
  url: amqps://artemis.example.com
  auth: {sasl: {secretName: artemis}}
---
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: order-items}
spec:
  from:
    amqp: {broker: artemis, queue: whole-orders}
  transaction: Broker
  steps:
    - split: {over: json.items, call: item}
  processes:
    item:
      - name: pick
        amqp: {broker: artemis, queue: picking}
      - {when: json.price is none, fail: {message: the item has no price, permanent: true}}
      - name: bill
        amqp: {broker: artemis, queue: billing}
