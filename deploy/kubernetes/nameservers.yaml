# Three name servers on three nodes. docs/deployment.md makes the namespace and the secret.

# The pods' own names, which stay stale for 30 s after a pod has moved.
apiVersion: v1
kind: Service
metadata: {name: nameserver, namespace: tandemq}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: nameserver}
  ports:
    - {name: nameserver, port: 9876}
---
# An address for each name server that outlives its pod.
apiVersion: v1
kind: Service
metadata: {name: nameserver-0, namespace: tandemq}
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: nameserver-0}
  ports:
    - {name: nameserver, port: 9876}
---
apiVersion: v1
kind: Service
metadata: {name: nameserver-1, namespace: tandemq}
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: nameserver-1}
  ports:
    - {name: nameserver, port: 9876}
---
apiVersion: v1
kind: Service
metadata: {name: nameserver-2, namespace: tandemq}
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: nameserver-2}
  ports:
    - {name: nameserver, port: 9876}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: nameserver, namespace: tandemq}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: nameserver}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nameserver, namespace: tandemq}
spec:
  serviceName: nameserver
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app: nameserver}
  template:
    metadata:
      labels: {app: nameserver}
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
                matchLabels: {app: nameserver}
      volumes:
        - name: secrets
          secret: {secretName: nameserver, defaultMode: 288} # 0440
      containers:
        - name: nameserver
          image: tandemq
          command: [tandemq-nameserver]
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
          readinessProbe:
            tcpSocket: {port: 9876}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
