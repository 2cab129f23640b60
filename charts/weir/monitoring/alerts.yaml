# A Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: weir
    rules:
      - alert: WeirFlowNotPolling
        expr: max by (namespace, flow) (weir_poll_status{status=~"Starting|Failed"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A worker of {{ $labels.namespace }}/{{ $labels.flow }} cannot take messages from its source.
          command: weir status {{ $labels.flow }} -n {{ $labels.namespace }}

      # From the operator, so that it also covers a flow that has no worker to report.
      - alert: WeirFlowNotReady
        expr: |
          max by (namespace, flow) (weir_operator_flow_state{state="ready"}) == 0
          unless max by (namespace, flow) (weir_operator_flow_state{state="suspended"}) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.flow }} is not ready."
          command: kubectl get iflow {{ $labels.flow }} -n {{ $labels.namespace }}

      # Without one, statuses stay as they were, and the pods of ordered and limited flows are not replaced.
      - alert: WeirNoOperator
        expr: absent(weir_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Weir operator leads, so the status of flows may be out of date.
          command: kubectl get pods -A -l app.kubernetes.io/name=weir-operator

      # The flows that should have workers. While no operator leads, the last list is carried forward.
      - record: weir:flow_expected
        expr: |
          group by (namespace, flow) (weir_operator_flow_state{state="suspended"} == 0)
          or group by (namespace, flow) (weir:flow_expected unless on () weir_operator_leader == 1)

      - alert: WeirNoWorkerAnswers
        expr: weir:flow_expected unless on (namespace, flow) weir_poll_status
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker of {{ $labels.namespace }}/{{ $labels.flow }} answers.
          command: weir status {{ $labels.flow }} -n {{ $labels.namespace }}

      - alert: WeirFlowPaused
        expr: max by (namespace, flow) (weir_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.flow }} has messages that wait for a target that is down."
          command: weir status {{ $labels.flow }} -n {{ $labels.namespace }}

      - alert: WeirFlowBlocked
        expr: sum by (namespace, flow) (weir_held_messages{reason="blocked"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A message in {{ $labels.namespace }}/{{ $labels.flow }} waits for a person to retry or skip it.
          command: weir retries list {{ $labels.flow }} -n {{ $labels.namespace }}

      - alert: WeirFlowDegraded
        expr: |
          max by (namespace, flow) (weir_degraded) == 1
          unless sum by (namespace, flow) (weir_held_messages{reason="blocked"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.flow }} has messages that it can neither run nor put away."
          command: weir status {{ $labels.flow }} -n {{ $labels.namespace }}

      # increase() misses what a new worker counted before it was first scraped; the second line has that.
      - alert: WeirNewDeadLetters
        expr: |
          sum by (namespace, flow) (increase(weir_dead_letters_total[15m])) > 0
          or sum by (namespace, flow) (weir_dead_letters_total unless weir_dead_letters_total offset 15m) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.flow }} has new dead letters."
          command: weir dead-letters list {{ $labels.flow }} -n {{ $labels.namespace }}

      - alert: WeirMessageLogGaps
        expr: sum by (namespace, flow) (increase(weir_message_log_gaps_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: The message log of {{ $labels.namespace }}/{{ $labels.flow }} is losing entries. Delivery is not affected.
          command: weir status {{ $labels.flow }} -n {{ $labels.namespace }}

      - alert: WeirNearConnectionLimit
        expr: |
          max by (namespace, broker) (weir_operator_broker_connections_required)
          / max by (namespace, broker) (weir_operator_broker_connections_limit) >= 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The flows on broker {{ $labels.namespace }}/{{ $labels.broker }} need {{ $value | humanizePercentage }} of its connection limit.
          command: kubectl describe mb {{ $labels.broker }} -n {{ $labels.namespace }}
