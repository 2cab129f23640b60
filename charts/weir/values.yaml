# One image holds the operator and the worker.
image:
  repository: localhost/weir
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Workers use them too, so each must also exist in every namespace with flows.
  pullSecrets: []

# The namespaces whose flows are run. Empty: all of them.
watchNamespaces: []

crds:
  # Turn off where another release, or `kubectl apply -f crds/`, owns them.
  install: true

operator:
  # One leads; the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # One with no labelSelector gets the operator's.
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

workers:
  # A flow gets one worker on each worker node, up to this many, unless it says otherwise.
  max: 10
  # For flows that set no `workers.resources`. Empty: the operator's defaults.
  resources: {}
  # The rest are as under a flow's `workers`, for flows that do not set them. Labels and annotations are merged.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # None, Preferred or Required.
  zoneSpread: ""
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  # The account, and the Secrets below, must exist in every namespace with flows.
  serviceAccountName: ""
  # The company's CA: {caSecretName: company-ca}
  tls: {}
  # The company's proxy: {url: "http://proxy.example.com:3128", secretName: proxy, noProxy: [example.com, 10.0.0.0/8]}
  proxy: {}

# For the operator and its workers: error, warn, info or debug.
logLevel: info

tracing:
  # An OpenTelemetry collector's OTLP/HTTP URL. Empty: no traces.
  endpoint: ""
  # The share of messages to trace, of those that bring no decision with them.
  sampleRatio: 1

rbac:
  # Add Weir's resources to Kubernetes' own view, edit and admin roles.
  aggregate: true

admissionPolicy:
  # Let an author get no Secret, identity or route through a flow that the author could not get without one.
  enabled: true
  # The labels and annotations that any author may put on workers. List none that a Service or a NetworkPolicy selects.
  allowedPodKeys: []

networkPolicy:
  enabled: false
  # Where workers run. Empty: watchNamespaces, or else the release's namespace.
  namespaces: []
  # Who may scrape metrics, as NetworkPolicy peers. Empty: nobody.
  metricsFrom: []
  # Who may call flows that listen for HTTP or SOAP, as NetworkPolicy peers. Empty: anybody.
  sourcesFrom: []
  # What workers may reach, as NetworkPolicy egress rules; DNS is added. Empty: anything.
  workerEgress: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor:
    enabled: false
    labels: {}
    interval: 30s
  rules:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# One persistent RabbitMQ node and its MessageBroker, for trials. deploy/rabbitmq has a cluster for production.
rabbitmq:
  enabled: false
  # Where the flows that use it are. Empty: the release's namespace.
  namespace: ""
  # The MessageBroker's name.
  brokerName: main
  # Set one: a Secret with the keys `username` and `password`, or a password for the user `weir`.
  # RabbitMQ reads it at its first start only.
  secretName: ""
  password: ""
  image: docker.io/library/rabbitmq:4.2
  storage:
    size: 8Gi
    # Empty: the cluster's default.
    className: ""
  resources:
    requests: {cpu: 200m, memory: 512Mi}
    limits: {memory: 1Gi}
