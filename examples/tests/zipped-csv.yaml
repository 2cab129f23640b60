apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: store-sales}
spec:
  flow: store-sales
  cases:
    - name: each row of a.csv and b.csv becomes a message, with its file's name
      messages:
        - base64: "UEsDBBQAAAAAAAAAIQAgnd0jEwAAABMAAAAFAAAAYS5jc3ZhcnRpY2xlO3NvbGQKMDA3OzMKUEsDBBQA\
            AAAAAAAAIQD074hJEwAAABMAAAAFAAAAYi5jc3ZhcnRpY2xlO3NvbGQKMDA4OzEKUEsBAhQDFAAAAAAA\
            AAAhACCd3SMTAAAAEwAAAAUAAAAAAAAAAAAAAIABAAAAAGEuY3N2UEsBAhQDFAAAAAAAAAAhAPTviEkT\
            AAAAEwAAAAUAAAAAAAAAAAAAAIABNgAAAGIuY3N2UEsFBgAAAAACAAIAZgAAAGwAAAAAAA=="
      calls:
        - {step: publish, json: {article: "007", sold: "3"}, headers: {FileName: a.csv}}
        - {step: publish, json: {article: "008", sold: "1"}, headers: {FileName: b.csv}}
    - name: a file that is no zip is set aside
      messages:
        - body: "article;sold"
          expect: {outcome: exhausted, attempts: 1, error: is not a zip file}
      calls: []
