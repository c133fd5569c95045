# Two brokers on two nodes. docs/deployment.md makes the namespace and the secret.

# The pods' own names, which stay stale for 30 s after a pod has moved.
apiVersion: v1
kind: Service
metadata: {name: broker, namespace: tandemq}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: broker}
  ports:
    - {name: native, port: 7650}
    - {name: replication, port: 7651}
    - {name: http, port: 8161}
    - {name: openwire, port: 61616}
    - {name: amqp, port: 5672}
    - {name: stomp, port: 61613}
    - {name: rocketmq, port: 10911}
---
# An address for each broker that outlives its pod. One that is not ready needs it to catch up.
apiVersion: v1
kind: Service
metadata: {name: broker-0, namespace: tandemq}
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: broker-0}
  ports:
    - {name: native, port: 7650}
    - {name: replication, port: 7651}
    - {name: http, port: 8161}
    - {name: openwire, port: 61616}
    - {name: amqp, port: 5672}
    - {name: stomp, port: 61613}
    - {name: rocketmq, port: 10911}
---
apiVersion: v1
kind: Service
metadata: {name: broker-1, namespace: tandemq}
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: broker-1}
  ports:
    - {name: native, port: 7650}
    - {name: replication, port: 7651}
    - {name: http, port: 8161}
    - {name: openwire, port: 61616}
    - {name: amqp, port: 5672}
    - {name: stomp, port: 61613}
    - {name: rocketmq, port: 10911}
---
# A broker is ready while it serves or is in sync, so no drain evicts the only one that has every message.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: broker, namespace: tandemq}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: broker}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: broker
  namespace: tandemq
  labels: {app: broker}
spec:
  serviceName: broker
  replicas: 2
  # In order, a broker-0 that needs broker-1 to become ready would keep it from starting.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 10
  selector:
    matchLabels: {app: broker}
  template:
    metadata:
      labels: {app: broker}
    spec:
      # A service named tandemq would set TANDEMQ_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: broker}
      volumes:
        - name: secrets
          secret: {secretName: broker, defaultMode: 288} # 0440
      containers:
        - name: broker
          image: tandemq
          command: [tandemq-broker]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tandemq}
            - {name: secrets, mountPath: /run/secrets/tandemq, readOnly: true}
          env:
            - {name: TANDEMQ_SECRET_FILE, value: /run/secrets/tandemq/cluster-secret}
            - {name: TANDEMQ_TLS_CERT, value: /run/secrets/tandemq/host.crt}
            - {name: TANDEMQ_TLS_KEY, value: /run/secrets/tandemq/host.key}
            - {name: TANDEMQ_TLS_CA, value: /run/secrets/tandemq/ca.crt}
            - {name: TANDEMQ_ADMIN_PASSWORD_FILE, value: /run/secrets/tandemq/admin-password}
            - name: TANDEMQ_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: TANDEMQ_ADVERTISE, value: $(TANDEMQ_NAME).tandemq.svc}
            - {name: TANDEMQ_GROUP_ADDRESS, value: master.tandemq.svc}
            - {name: TANDEMQ_HTTP_NAMES, value: $(TANDEMQ_NAME).broker.tandemq.svc}
            - name: TANDEMQ_NAMESERVERS
              value: nameserver-0.tandemq.svc,nameserver-1.tandemq.svc,nameserver-2.tandemq.svc
          startupProbe:
            httpGet: {scheme: HTTPS, port: 8161, path: /healthz}
            periodSeconds: 2
            failureThreshold: 300
          # Three failures outlast a takeover, during which the slave must stay in the Service.
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 8161, path: /healthz/ready}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 3
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 8161, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 1Gi}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
