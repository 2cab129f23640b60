# Any number of flows share one error handler, which knows its caller's name.
# The same flows serve every environment: each has its own ConfigMap, and only that differs.
# Needs the broker of retry.yaml, and the Secret smtp.
apiVersion: v1
kind: ConfigMap
metadata: {name: environment}
data:
  stage: test
  erp: https://erp-test.example.com
  support: testers@example.com
---
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: errors}
spec:
  from:
    direct: {address: report-error}
  parameters: {configMap: environment}
  steps:
    - name: tell
      mail:
        url: smtps://mail.example.com
        secretName: smtp
        from: weir@example.com
        to: ["${ param.support }"]
        subject: "[${ param.stage }] ${ flow.name } gave up on ${ header.JMSMessageID }"
        text: "${ error.step }: ${ error.message }"
---
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: deliveries}
spec:
  from:
    amqp: {broker: main, queue: "deliveries.${ param.stage }"}
  parameters: {configMap: environment}
  steps:
    - name: erp
      http: {url: "${ param.erp }/deliveries"}
  onExhausted:
    - direct: {address: report-error}
---
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: returns}
spec:
  from:
    amqp: {broker: main, queue: "returns.${ param.stage }"}
  parameters: {configMap: environment}
  steps:
    - name: erp
      http: {url: "${ param.erp }/returns"}
  onExhausted:
    - direct: {address: report-error}
