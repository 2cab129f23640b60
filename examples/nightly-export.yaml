# Every weekday morning, fetch the stock from the ERP and upload it as CSV.
# Needs the Secrets partner and postgres. With the database, an exhausted tick is kept for a replay.
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: stock-export}
spec:
  from:
    timer: {cron: "30 5 * * MON-FRI", timeZone: Europe/Berlin}
  store: {secretName: postgres}
  steps:
    - name: erp
      http: {url: "https://erp.example.com/stock", method: GET}
    - setBody: {text: "${ response.body }"}
    - convert: {from: json, to: csv, csv: {delimiter: ";"}}
    - name: upload
      sftp:
        url: sftp://sftp.example.com/inbox
        secretName: partner
        knownHosts: SHA256:2RZy9pWVe6l6n6FcK1fKDebgNacJ1bQ3w1YoZVLcO0k
        fileName: "stock-${ header.TickTime[:10] }.csv"
        overwrite: true   # a retry may fetch newer stock
