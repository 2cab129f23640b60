# What each scenario does. `flow` is laid over a Weir flow from the source queue; $TO is the target
# queue and $BACKEND the back end's URL. `camel` names the same route in camel/Peer.java.
queue:
  title: queue to queue
  camel: queue
  relay: true
  flow: &forward
    steps: [&send {amqp: {broker: main, queue: $TO}}]

http:
  title: queue to HTTP
  camel: http
  backend: {}
  flow: &post
    steps: [{http: {url: $BACKEND}}]

slow-http:
  title: queue to HTTP, 50 ms
  camel: http
  backend: {delay: 50}
  flow: *post

http-in:
  title: HTTP to queue
  camel: http-in
  listens: true
  flow: *forward

mapping:
  title: JSON mapping and route
  camel: mapping
  reshapes: true
  flow:
    steps:
      - route:
          - {when: json.total < 0, call: drop}
          - {call: invoice}
    processes:
      drop: [{stop: {}}]
      invoice:
        - setBody:
            json:
              invoice: ${ json.mark }
              amount: ${ json.total }
              customer: ${ json.customer.name }
              region: ${ json.customer.region }
        - *send

soap:
  title: XML to SOAP
  camel: soap
  body: xml
  reshapes: true
  backend: {}
  flow:
    steps:
      - setBody:
          xml: <Invoice mark="${ xpath('/Order/Mark') }"><Total>${ xpath('/Order/Total') }</Total></Invoice>
      - soap: {url: $BACKEND, action: Post}

script:
  title: script
  camel: script
  reshapes: true
  flow:
    steps:
      - script:
          source: |
            function processData(message) {
              const order = message.json;
              const total = order.items.reduce((sum, item) => sum + item.quantity * item.price, 0);
              message.body = JSON.stringify({mark: order.mark, total});
            }
      - *send

split:
  title: split in ten
  camel: split
  body: batch
  reshapes: true
  flow:
    steps: [{split: {over: json.items, call: item}}]
    processes:
      item: [*send]

failing:
  title: one in ten fails once
  camel: retry
  backend: {fail_every: 10}
  policy:
    backoff: {initial: 100ms, multiplier: 1, jitterPercent: 0}
  flow: *post

ordered:
  title: ordered groups
  camel: queue
  groups: 64
  flow:
    ordering: Group
    steps: [*send]

tls:
  title: queue to queue, TLS
  camel: queue
  tls: true
  brokers: [rabbitmq]
  flow: *forward

sftp:
  title: SFTP to queue
  camel: pull
  pulls: sftp
  flow: *forward

ftp:
  title: FTP to queue
  camel: pull
  pulls: ftp
  flow: *forward

mail:
  title: IMAP to queue
  camel: pull
  pulls: mail
  flow: *forward

kafka:
  title: Kafka to HTTP
  camel: kafka
  pulls: kafka
  brokers: []
  backend: {}
  flow: *post

# Run by timer.py, since nothing can be queued for it.
timer:
  title: timer to HTTP
  camel: timer
  brokers: []
  backend: {}
  flow: {}

log:
  title: message log on PostgreSQL
  logged:
    store: {secretName: postgres}
    messageLog:
      keys: {order: json.mark}
  flow: *forward
