apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: event-batches}
spec:
  flow: event-batches
  cases:
    - name: a batch that is not full goes after five minutes, without the event that is no JSON
      messages:
        - json: {meter: 1}
        - {body: "<meter/>", expect: {outcome: exhausted}}
        - json: {meter: 2}
      calls:
        - {step: warehouse, at: 5m, json: [{meter: 1}, {meter: 2}]}
    - name: a batch has attempts of its own
      messages:
        - {json: {meter: 1}, expect: {attempts: 1}}
      mocks:
        warehouse: [{status: 500}, {status: 200}]
      batches:
        - {attempts: 2, headers: {BatchSize: 1}}
