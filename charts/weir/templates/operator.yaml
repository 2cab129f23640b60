{{- $name := include "weir.operator" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "weir.operatorSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "weir.operatorSelector" . | fromYaml) .Values.operator.podLabels | toYaml | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      containers:
        - name: operator
          image: {{ include "weir.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/weir-operator]
          args:
            - --listen=0.0.0.0:8080
            - --lease={{ $name }}
            - --max-workers={{ .Values.workers.max }}
            - --worker-image={{ include "weir.image" . }}
            - --worker-image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.image.pullSecrets }}
            - --worker-image-pull-secret={{ . }}
            {{- end }}
            {{- with .Values.workers.resources }}
            {{- $resources := dict }}
            {{- range $bound, $amounts := . }}
            {{- $quantities := dict }}
            {{- range $resource, $amount := $amounts }}{{ $_ := set $quantities $resource (toString $amount) }}{{ end }}
            {{- $_ := set $resources $bound $quantities }}
            {{- end }}
            - {{ printf "--worker-resources=%s" (toJson $resources) | quote }}
            {{- end }}
            {{- $defaults := dict }}
            {{- range $field, $value := omit .Values.workers "max" "resources" }}
            {{- if $value }}{{ $_ := set $defaults $field $value }}{{ end }}
            {{- end }}
            {{- with $defaults }}
            - {{ printf "--worker-defaults=%s" (toJson .) | quote }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            # The operator hands these on to its workers.
            - {name: WEIR_LOG, value: {{ .Values.logLevel }}}
            {{- with .Values.tracing.endpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ . | quote }}}
            - {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
            - {name: OTEL_TRACES_SAMPLER_ARG, value: {{ $.Values.tracing.sampleRatio | quote }}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext: {{- include "weir.containerSecurity" . | nindent 12 }}
      {{- $own := dict "matchLabels" (include "weir.operatorSelector" . | fromYaml) }}
      {{- with .Values.operator.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $own) | toJson }}
        {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values.operator $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- if gt (int .Values.operator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "weir.operatorSelector" . | nindent 6 }}
{{- end }}
