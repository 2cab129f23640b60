apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: changes-export}
spec:
  flow: changes-export
  cases:
    - name: each run goes on where the last one ended, in the next file
      messages:
        - {body: "", headers: {TickTime: "2027-03-01T05:00:00+00:00"}}
        - {body: "", headers: {TickTime: "2027-03-01T05:15:00+00:00"}, expect: {properties: {since: "2027-03-01T05:00:00+00:00"}}}
      mocks:
        erp:
          - json: {items: [{id: 1}, {id: 2}], more: true}
          - json: {items: [{id: 3}], more: false}
          - json: {items: [{id: 4}], more: false}
      calls:
        - {step: bookmark}
        - {step: erp, times: 2}
        - {step: upload, to: changes-000001.csv, body: "id\r\n1\r\n2\r\n3\r\n"}
        - {step: advance}
        - {step: bookmark}
        - {step: erp}
        - {step: upload, to: changes-000002.csv, body: "id\r\n4\r\n"}
        - {step: advance}
    - name: a retry uses up no number
      messages:
        - {body: "", headers: {TickTime: "2027-03-01T05:00:00+00:00"}, expect: {attempts: 2, properties: {number: 1}}}
      mocks:
        erp: [{json: {items: [{id: 1}], more: false}}]
        upload: [{fail: ordinary}, {}]
