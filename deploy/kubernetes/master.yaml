# The one address for clients. It leads to any ready broker, and a slave passes its connections on to the master.
apiVersion: v1
kind: Service
metadata:
  name: master
  namespace: tandemq
  labels: {app: master}
spec:
  selector: {app: broker}
  ports:
    - {name: native, port: 7650}
    - {name: http, port: 8161}
    - {name: openwire, port: 61616}
    - {name: amqp, port: 5672}
    - {name: stomp, port: 61613}
    - {name: rocketmq, port: 10911}
