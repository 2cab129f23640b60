# Every 15 minutes, read the changes since the last run over any number of pages, and write one CSV file with a running number.
# Needs the Secrets partner and postgres. To start elsewhere: weir store set bookmarks changes 2027-01-01T00:00:00Z
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: changes-export}
spec:
  from:
    timer: {interval: 15m}
  store: {secretName: postgres}
  concurrency: 1
  steps:
    - name: bookmark
      store: {get: bookmarks, id: changes}
    - setProperties:
        since: "${ response.body if response.status == 200 else '1970-01-01T00:00:00Z' }"
        rows: []
    - {when: property.since >= header.TickTime, stop: {}}   # a later tick has done the work of this retry
    - loop: {while: property.loopIndex == 0 or response.json.more, call: page}
    - {when: property.rows | length == 0, stop: {}}
    - counter: {name: changes, into: number}
    - setBody: {json: "${ property.rows }"}
    - convert: {from: json, to: csv}
    - name: upload
      sftp:
        url: sftp://sftp.example.com/inbox
        secretName: partner
        knownHosts: SHA256:2RZy9pWVe6l6n6FcK1fKDebgNacJ1bQ3w1YoZVLcO0k
        fileName: "changes-${ property.number | lpad(6, '0') }.csv"
        overwrite: true   # a retry has the same number
    - setBody: {text: "${ header.TickTime }"}
    - name: advance
      store: {write: bookmarks, id: changes, overwrite: true}
  processes:
    page:
      - name: erp
        http:
          url: "https://erp.example.com/changes?since=${ property.since }&until=${ header.TickTime }&page=${ property.loopIndex }"
          method: GET
      - setProperties: {rows: "${ property.rows + response.json.items }"}
