{{- define "weir.policyBinding" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "weir.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
  {{- with .root.Values.watchNamespaces }}
  matchResources:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
{{- end }}

{{- /* CEL for: of the specification, at most `suspend` changes. */}}
{{- define "weir.onlySuspends" -}}
oldObject != null && [variables.spec, dyn(oldObject.spec)].all(spec, spec.all(field,
  field == 'suspend' ||
  field in variables.spec && field in dyn(oldObject.spec) && variables.spec[field] == dyn(oldObject.spec)[field]))
{{- end }}

{{- if .Values.admissionPolicy.enabled }}
{{- $secrets := "authorizer.group('').resource('secrets').namespace(request.namespace)" }}
{{- /* The API server's cost budget allows two questions to the authorizer in an expression, and 28 in all. */}}
{{- $most := 20 }}

{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := ($.Files.Get $path | fromYaml).spec }}
{{- $schema := (first $crd.versions).schema.openAPIV3Schema.properties.spec }}
{{- with include "weir.secretNamesOfSpec" $schema }}
{{- $name := printf "%s-%s-secrets" (include "weir.fullname" $) $crd.names.singular }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [{{ $crd.group }}]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [{{ $crd.names.plural }}]
        scope: Namespaced
  variables:
    - name: spec
      expression: dyn(object.spec)
    - name: unchecked0
      expression: {{ printf "(%s).split(' ').filter(name, name != '')" . | quote }}
    # Any other change could send a credential somewhere new, so it needs the right to all of them.
    - name: harmless
      expression: {{ include "weir.onlySuspends" $ | quote }}
    - name: exempt
      expression: variables.harmless || {{ $secrets }}.check('get').allowed()
    # Each validation takes the first name of one list, and the next list leaves that name out.
    {{- range until $most }}
    - name: unchecked{{ add1 . }}
      expression: variables.unchecked{{ . }}.filter(name, name != variables.unchecked{{ . }}[0])
    {{- end }}
  validations:
    {{- range until $most }}
    - expression: >-
        size(variables.unchecked{{ . }}) == 0 || variables.exempt ||
        {{ $secrets }}.name(variables.unchecked{{ . }}[0]).check('get').allowed()
      messageExpression: >-
        'it names the Secret ' + variables.unchecked{{ . }}[0] + ', which ' + request.userInfo.username + ' may not read'
      reason: Forbidden
    {{- end }}
    - expression: size(variables.unchecked{{ $most }}) == 0 || variables.exempt
      message: it names more than {{ $most }} Secrets, which needs the right to read every Secret in the namespace
      reason: Forbidden
{{- include "weir.policyBinding" (dict "root" $ "name" $name) }}
{{- end }}
{{- end }}

{{- /* A worker obeys its plan, so whoever could write one could have it send its Secrets anywhere. So could whoever
writes a ConfigMap with the label weir.dev/guarded, from which the operator takes the servers that Secrets go to. */}}
{{- $name := printf "%s-plans" (include "weir.fullname" .) }}
{{- $guard := "object.metadata.?labels[?'weir.dev/guarded']" }}
{{- $oldGuard := "oldObject.metadata.?labels[?'weir.dev/guarded']" }}
---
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
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
        scope: Namespaced
  matchConditions:
    - name: is-guarded
      expression: >-
        {{ $guard }}.hasValue() || oldObject != null && {{ $oldGuard }}.hasValue() ||
        object.metadata.?name.orValue('').matches('-copy-[0-9a-f]{16}$') ||
        object.metadata.?name.orValue('').matches('-plan-[0-9a-f]+$') &&
        (object.?data['plan.json'].hasValue() || object.?binaryData['plan.json'].hasValue())
    - name: changes-it
      expression: >-
        oldObject == null || object.?data != oldObject.?data || object.?binaryData != oldObject.?binaryData ||
        {{ $guard }} != {{ $oldGuard }}
  validations:
    # Who may write a Deployment, as the operator may, can mount any Secret as it is.
    - expression: >-
        authorizer.group('apps').resource('deployments').namespace(request.namespace).check('create').allowed() ||
        {{ $secrets }}.check('get').allowed()
      messageExpression: >-
        {{ $guard }}.hasValue() || oldObject != null && {{ $oldGuard }}.hasValue()
        ? 'a ConfigMap with the label weir.dev/guarded may say where Secrets go, so it needs the right to read every Secret in the namespace'
        : "this ConfigMap is part of a flow's plan, which the operator writes; change the IntegrationFlow instead"
      reason: Forbidden
{{- include "weir.policyBinding" (dict "root" . "name" $name) }}
{{- end }}
