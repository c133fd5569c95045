"""The brokers that are compared, each behind one address."""

from bench.gaps.systems import artemis, rabbitmq, tandemq

SYSTEMS = {
    "tandemq": tandemq.WithFloatingAddress,
    "tandemq-balancer": tandemq.BehindBalancer,
    "rabbitmq": rabbitmq.RabbitMq,
    "artemis": artemis.Artemis,
}
