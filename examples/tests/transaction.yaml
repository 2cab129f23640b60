apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: order-items}
spec:
  flow: order-items
  cases:
    - name: a commit that fails is made again, with every item
      messages:
        - {json: {items: [{price: 1}, {price: 2}]}, expect: {attempts: 2}}
      mocks:
        bill: [{}, {fail: ordinary}, {}]
      calls:
        - {step: pick, json: {price: 1}}
        - {step: bill, json: {price: 1}}
        - {step: pick, json: {price: 2}}
        - {step: bill, json: {price: 2}}
    - name: one bad item keeps all of them back
      messages:
        - {json: {items: [{price: 1}, {price: null}]}, expect: {outcome: exhausted, error: part 2}}
      calls: []
