# Look up the price of each item of an order, four at a time, and send one message on.
# Needs the broker of retry.yaml.
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: price-orders}
spec:
  from:
    amqp: {broker: main, queue: unpriced-orders}
  steps:
    - setProperties: {order: "${ json.id }"}
    - split: {over: json.items, call: price, parallel: 4, gather: {as: json}}
    - setBody:
        json: {id: "${ property.order }", items: "${ json }", total: "${ json | map(attribute='amount') | sum }"}
    - name: send
      amqp: {broker: main, queue: priced-orders}
  processes:
    price:
      - name: lookup
        http: {url: "https://erp.example.com/prices/${ json.sku }", method: GET}
      - setBody:
          json: {sku: "${ json.sku }", amount: "${ json.quantity * response.json.price }"}
