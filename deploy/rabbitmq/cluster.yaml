# For clients. It leads only to nodes that are up.
apiVersion: v1
kind: Service
metadata: {name: rabbitmq}
spec:
  selector: {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/instance: cluster}
  ports:
    - {name: amqps, port: 5671, targetPort: amqps, protocol: TCP}
---
# Nodes find each other by these names, before they are ready.
apiVersion: v1
kind: Service
metadata: {name: rabbitmq-nodes}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/instance: cluster}
  ports:
    - {name: distribution, port: 25672, protocol: TCP}
---
# A quorum queue needs two of the three.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: rabbitmq}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/instance: cluster}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rabbitmq}
spec:
  serviceName: rabbitmq-nodes
  replicas: 3
  # After all have stopped, none becomes ready until a second one runs.
  podManagementPolicy: Parallel
  # Time for a node's replicas to catch up before an update stops the next.
  minReadySeconds: 30
  selector:
    matchLabels: &pods {app.kubernetes.io/name: rabbitmq, app.kubernetes.io/instance: cluster}
  template:
    metadata:
      labels: *pods
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: *pods}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *pods}
      containers:
        - name: rabbitmq
          image: rabbitmq
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: RABBITMQ_NODENAME, value: rabbit@$(POD).rabbitmq-nodes.$(NAMESPACE).svc}
            - {name: RABBITMQ_USE_LONGNAME, value: "true"}
            - {name: RABBITMQ_CONFIG_FILE, value: /etc/rabbitmq-cluster/rabbitmq.conf}
            - name: RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS
              value: &tls -proto_dist inet_tls -ssl_dist_optfile /etc/rabbitmq-cluster/inter-node-tls.config
            - {name: RABBITMQ_CTL_ERL_ARGS, value: *tls}
            - name: RABBITMQ_ERLANG_COOKIE
              valueFrom: {secretKeyRef: {name: rabbitmq-cookie, key: cookie}}
            - name: RABBITMQ_DEFAULT_USER
              valueFrom: {secretKeyRef: {name: rabbitmq-login, key: username}}
            - name: RABBITMQ_DEFAULT_PASS
              valueFrom: {secretKeyRef: {name: rabbitmq-login, key: password}}
          ports:
            - {name: amqps, containerPort: 5671, protocol: TCP}
          readinessProbe:
            tcpSocket: {port: amqps}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/rabbitmq-cluster, readOnly: true}
            - {name: tls, mountPath: /etc/rabbitmq-tls, readOnly: true}
            # Erlang refuses a cookie file that fsGroup has opened to the group, so home is not persistent.
            - {name: home, mountPath: /var/lib/rabbitmq}
            - {name: data, mountPath: /var/lib/rabbitmq/mnesia}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: rabbitmq}}
        - name: tls
          projected:
            sources:
              - secret: {name: rabbitmq-tls, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}
              - secret: {name: rabbitmq-ca, items: [{key: ca.crt, path: ca.crt}]}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
