# Three name servers and two brokers on one machine, with TLS and a password. docs/deployment.md has the commands.
# CLUSTER is the absolute path of the folder that tandemq-setup has written.
name: tandemq

x-server: &server
  image: tandemq
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  TANDEMQ_SECRET_FILE: /run/secrets/cluster-secret
  TANDEMQ_TLS_CERT: /run/secrets/host.crt
  TANDEMQ_TLS_KEY: /run/secrets/host.key

x-broker-environment: &broker-environment
  <<: *environment
  TANDEMQ_NAMESERVERS: ns1,ns2,ns3
  TANDEMQ_TLS_CA: /run/secrets/ca.crt
  TANDEMQ_ADMIN_PASSWORD_FILE: /run/secrets/admin-password

services:
  ns1:
    <<: *server
    command: [tandemq-nameserver]
    environment: *environment
    volumes: ["ns1:/var/lib/tandemq"]
    secrets:
      - cluster-secret
      - {source: ns1.crt, target: host.crt}
      - {source: ns1.key, target: host.key}
  ns2:
    <<: *server
    command: [tandemq-nameserver]
    environment: *environment
    volumes: ["ns2:/var/lib/tandemq"]
    secrets:
      - cluster-secret
      - {source: ns2.crt, target: host.crt}
      - {source: ns2.key, target: host.key}
  ns3:
    <<: *server
    command: [tandemq-nameserver]
    environment: *environment
    volumes: ["ns3:/var/lib/tandemq"]
    secrets:
      - cluster-secret
      - {source: ns3.crt, target: host.crt}
      - {source: ns3.key, target: host.key}
  broker1:
    <<: *server
    command: [tandemq-broker]
    environment:
      <<: *broker-environment
      TANDEMQ_ADVERTISE: broker1
    ports: ["127.0.0.1:8161:8161"]
    volumes: ["broker1:/var/lib/tandemq"]
    secrets:
      - cluster-secret
      - admin-password
      - ca.crt
      - {source: broker1.crt, target: host.crt}
      - {source: broker1.key, target: host.key}
  broker2:
    <<: *server
    command: [tandemq-broker]
    environment:
      <<: *broker-environment
      TANDEMQ_ADVERTISE: broker2
    ports: ["127.0.0.1:8162:8161"]
    volumes: ["broker2:/var/lib/tandemq"]
    secrets:
      - cluster-secret
      - admin-password
      - ca.crt
      - {source: broker2.crt, target: host.crt}
      - {source: broker2.key, target: host.key}

volumes:
  ns1:
  ns2:
  ns3:
  broker1:
  broker2:

secrets:
  cluster-secret: {file: "${CLUSTER:?}/hosts/broker1/cluster-secret"}
  admin-password: {file: "${CLUSTER:?}/hosts/broker1/admin-password"}
  ca.crt: {file: "${CLUSTER:?}/hosts/broker1/ca.crt"}
  ns1.crt: {file: "${CLUSTER:?}/hosts/ns1/host.crt"}
  ns1.key: {file: "${CLUSTER:?}/hosts/ns1/host.key"}
  ns2.crt: {file: "${CLUSTER:?}/hosts/ns2/host.crt"}
  ns2.key: {file: "${CLUSTER:?}/hosts/ns2/host.key"}
  ns3.crt: {file: "${CLUSTER:?}/hosts/ns3/host.crt"}
  ns3.key: {file: "${CLUSTER:?}/hosts/ns3/host.key"}
  broker1.crt: {file: "${CLUSTER:?}/hosts/broker1/host.crt"}
  broker1.key: {file: "${CLUSTER:?}/hosts/broker1/host.key"}
  broker2.crt: {file: "${CLUSTER:?}/hosts/broker2/host.crt"}
  broker2.key: {file: "${CLUSTER:?}/hosts/broker2/host.key"}
