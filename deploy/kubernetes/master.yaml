# The service master.tandemq.svc, which leads only to the master. A service can choose pods only by readiness, and a
# slave that was never ready would make the brokers' disruption budget block every drain. So HAProxy asks the brokers,
# and passes TLS through.
apiVersion: v1
kind: Service
metadata: {name: master, namespace: tandemq}
spec:
  selector: {app: master}
  ports:
    - {name: native, port: 7650}
    - {name: http, port: 8161}
    - {name: openwire, port: 61616}
    - {name: amqp, port: 5672}
    - {name: stomp, port: 61613}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: master, namespace: tandemq}
data:
  haproxy.cfg: |
    global
        presetenv PROXY_HOST 0.0.0.0
        # HAProxy applies no search domains.
        presetenv BROKER_A broker-0.broker.tandemq.svc.cluster.local
        presetenv BROKER_B broker-1.broker.tandemq.svc.cluster.local
        maxconn 4000

    resolvers cluster
        parse-resolv-conf

    defaults
        mode tcp
        option tcpka
        timeout connect 1s
        timeout check 1s
        timeout client 24d
        timeout server 24d

    listen master
        bind "${PROXY_HOST}:7650","${PROXY_HOST}:8161","${PROXY_HOST}:61616","${PROXY_HOST}:5672","${PROXY_HOST}:61613"
        option httpchk GET /healthz/master
        retries 1
        option redispatch 1
        default-server resolvers cluster init-addr libc,none on-marked-down shutdown-sessions
        default-server check port 8161 check-ssl ca-file /run/secrets/tandemq/ca.crt inter 500ms downinter 100ms fall 2 rise 1
        # Without a port, each connection goes to the one that it came to.
        server a "${BROKER_A}"
        server b "${BROKER_B}"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: master, namespace: tandemq}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: master}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: master, namespace: tandemq}
spec:
  replicas: 2
  selector:
    matchLabels: {app: master}
  template:
    metadata:
      labels: {app: master}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: master}
      volumes:
        - name: config
          configMap: {name: master}
        - name: authority
          secret:
            secretName: broker
            items: [{key: ca.crt, path: ca.crt}]
      containers:
        - name: haproxy
          image: haproxy:lts
          command: [haproxy, -db, -f, /etc/haproxy/haproxy.cfg]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/haproxy, readOnly: true}
            - {name: authority, mountPath: /run/secrets/tandemq, readOnly: true}
          readinessProbe:
            tcpSocket: {port: 8161}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
