"""What the failover benchmark needs of a broker."""

PORTS = {"amqp": 5672, "openwire": 61616, "rocketmq": 10911, "stomp": 61613}


class System:
    """An instance serves one trial.

    install() fetches it and sets `version`. start() returns once every copy is in place, with `address` set
    to the one that clients get, and `machines` to those with a broker.
    """

    title: str
    protocols: tuple[str, ...]
    setup: str

    has_targets = False
    queue_type = "classic"  # Celery must be told of any other
    marks_repeats = True  # else its STOMP message ids must tell two stored copies apart

    version = None
    segment = None
    address = None
    machines = ()
    nameservers = ()

    def install(self):
        raise NotImplementedError

    def start(self, segment, queues, streams):
        raise NotImplementedError

    def master(self):
        """The machine and the process that serve the clients, before any fault."""
        raise NotImplementedError

    def restart_in_turn(self):
        """Restarts each server cleanly, and waits for it to have its copy again before the next."""
        raise NotImplementedError
