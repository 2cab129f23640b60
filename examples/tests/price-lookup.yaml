apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: price-orders}
spec:
  flow: price-orders
  cases:
    - name: one message has every price, even if a lookup fails at first
      messages:
        - json: {id: 7, items: [{sku: A, quantity: 3}, {sku: B, quantity: 1}]}
          expect: {attempts: 2}
      mocks:
        lookup: [{json: {price: 0.1}}, {status: 500}, {json: {price: 0.1}}, {json: {price: 5}}]
      calls:
        - {step: lookup, times: 4}
        - {step: send, json: {id: 7, items: [{sku: A, amount: 0.3}, {sku: B, amount: 5}], total: 5.3}}
    - name: an order with an unknown item is not sent on
      messages:
        - json: {id: 7, items: [{sku: A, quantity: 3}, {sku: "?", quantity: 1}]}
          expect: {outcome: exhausted, error: (part 2)}
      mocks:
        lookup: [{json: {price: 1}}, {status: 400}]
      calls: [{step: lookup, times: 2}]
