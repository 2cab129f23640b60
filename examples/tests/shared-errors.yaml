apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: deliveries}
spec:
  flow: deliveries
  cases:
    - name: support hears which flow gave up, and the message is dead-lettered
      messages:
        - {json: {id: 1}, headers: {JMSMessageID: d-1}, expect: {outcome: exhausted}}
      mocks:
        erp: [{status: 400}]
      calls:
        - {step: erp, to: "https://erp-test.example.com/deliveries"}
        - step: errors/tell
          to: testers@example.com
          subject: "[test] deliveries gave up on d-1"
          contains: ["erp: HTTP 400"]
