# A test has no keys: a PGP step is a call, which leaves the body as it is unless a mock answers.
apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: bank-payments}
spec:
  flow: bank-payments
  cases:
    - name: only the sealed file is uploaded
      messages:
        - {body: "<Document/>", headers: {JMSMessageID: run-7}}
      mocks:
        seal: [{body: sealed}]
      calls:
        - {step: seal, body: "<Document/>"}
        - {step: upload, to: pain-run-7.xml.pgp, body: sealed}
---
apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: bank-statements}
spec:
  flow: bank-statements
  cases:
    - name: a statement whose signature is refused goes no further
      messages:
        - {body: forged, expect: {outcome: exhausted, attempts: 1}}
        - {body: "<Document/>"}
      mocks:
        open: [{fail: permanent}, {}]
      calls:
        - {step: open, times: 2}
        - {step: publish, body: "<Document/>"}
