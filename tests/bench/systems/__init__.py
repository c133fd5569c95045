"""The brokers that are compared."""

from bench.systems import activemq, artemis, nats, rabbitmq, rocketmq, tandemq

SYSTEMS = {
    "tandemq": tandemq.TandemQ,
    "rabbitmq": rabbitmq.RabbitMq,
    "rabbitmq-classic": rabbitmq.RabbitMqClassic,
    "activemq": activemq.ActiveMq,
    "activemq-store-first": activemq.ActiveMqStoreFirst,
    "artemis": artemis.Artemis,
    "nats": nats.Nats,
    "rocketmq": rocketmq.RocketMq,
}
