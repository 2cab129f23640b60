{{- /* The operator writes pods, Services and routes with its own rights. An author gets no more through it than without it. */}}
{{- if .Values.admissionPolicy.enabled }}
{{- $name := printf "%s-settings" (include "weir.fullname" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [weir.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [integrationflows]
        scope: Namespaced
  variables:
    - name: spec
      expression: dyn(object.spec)
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.spec)"
    - name: harmless
      expression: {{ include "weir.onlySuspends" . | quote }}
    - name: mayDeploy
      expression: authorizer.group('apps').resource('deployments').namespace(request.namespace).check('create').allowed()
    {{- range list "podLabels" "podAnnotations" }}
    - name: {{ . }}
      expression: >-
        variables.spec.?workers.?{{ . }}.orValue({}).filter(key,
          !(key in {{ toJson ($.Values.admissionPolicy.allowedPodKeys | default list) }}) &&
          variables.old.?workers.?{{ . }}[?key] != optional.of(variables.spec.workers.{{ . }}[key]))
    {{- end }}
  validations:
    # Any change decides what is done under the account's identity, so each one needs the right.
    - expression: >-
        !variables.spec.?workers.?serviceAccountName.hasValue() || variables.harmless || variables.mayDeploy ||
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace)
          .name(variables.spec.workers.serviceAccountName).check('use').allowed()
      messageExpression: >-
        'it names the ServiceAccount ' + variables.spec.workers.serviceAccountName + ', which ' +
        request.userInfo.username + ' may not use'
      reason: Forbidden
    - expression: >-
        {{ include "weir.notSetAnew" "workers.?priorityClassName" }} || variables.mayDeploy ||
        authorizer.group('scheduling.k8s.io').resource('priorityclasses').namespace(request.namespace)
          .name(variables.spec.workers.priorityClassName).check('use').allowed()
      messageExpression: >-
        'it names the PriorityClass ' + variables.spec.workers.priorityClassName + ', which ' +
        request.userInfo.username + ' may not use'
      reason: Forbidden
    # Services, network policies and webhooks go by these.
    {{- range list "podLabels" "podAnnotations" }}
    - expression: size(variables.{{ . }}) == 0 || variables.mayDeploy
      messageExpression: >-
        'workers.{{ . }} sets ' + variables.{{ . }}[0] +
        ', which needs the right to create Deployments, or a place in admissionPolicy.allowedPodKeys'
      reason: Forbidden
    {{- end }}
    # A broker's login passes through these, and an author may use a broker without reading its Secret.
    {{- range list "proxy" "tls" }}
    - expression: >-
        {{ include "weir.notSetAnew" (print "workers.?" .) }} || variables.mayDeploy ||
        authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      message: workers.{{ . }} applies to brokers too, so it needs the right to read every Secret in the namespace
      reason: Forbidden
    {{- end }}
    {{- $kinds := dict "service" "/services" "ingress" "networking.k8s.io/ingresses" "httpRoute" "gateway.networking.k8s.io/httproutes" }}
    {{- range $field, $kind := $kinds }}
    {{- $kind = split "/" $kind }}
    - expression: >-
        {{ include "weir.notSetAnew" (print "expose.?" $field) }} ||
        authorizer.group('{{ $kind._0 }}').resource('{{ $kind._1 }}').namespace(request.namespace).check('create').allowed()
      message: expose.{{ $field }} needs the right to create {{ $kind._1 }}
      reason: Forbidden
    {{- end }}
{{- include "weir.policyBinding" (dict "root" . "name" $name) }}
{{- end }}

{{- /* CEL for: the field at this path is left out, or is as it was. */}}
{{- define "weir.notSetAnew" -}}
!variables.spec.?{{ . }}.hasValue() || variables.spec.?{{ . }} == variables.old.?{{ . }}
{{- end }}
