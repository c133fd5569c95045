"""pika, as the tests use it."""

import contextlib

import pika
import pytest
from harness import wait_until

Properties = pika.BasicProperties
QUORUM = {"x-queue-type": "quorum"}


class Rabbit:
    def __init__(self, *hosts, confirms=True, **options):
        self.connection = pika.BlockingConnection(
            [pika.ConnectionParameters(host, **options) for host in hosts]
        )
        self.confirms = confirms
        self.channel = self.new_channel()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(pika.exceptions.AMQPError):
            self.connection.close()

    def new_channel(self):
        channel = self.connection.channel()
        if self.confirms:
            channel.confirm_delivery()
        return channel

    def queue(self, name, arguments=None, **options):
        return self.channel.queue_declare(name, arguments=arguments, **options).method.queue

    def count(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def _finds(self, declare, name):
        try:
            getattr(self.channel, declare)(name, passive=True)
        except pika.exceptions.ChannelClosedByBroker:
            self.channel = self.new_channel()
            return False
        return True

    def exists(self, queue):
        return self._finds("queue_declare", queue)

    def queue_with_witness(self, name, arguments):
        """An exchange goes with it, so that is_gone can tell without using the queue."""
        self.channel.exchange_declare(name, auto_delete=True)
        self.channel.queue_bind(self.queue(name, arguments), name)

    def is_gone(self, queue):
        return not self._finds("exchange_declare", queue)

    def publish(self, key, letters, exchange="", **properties):
        """One message for each letter."""
        for letter in letters:
            self.channel.basic_publish(exchange, key, letter, Properties(**properties))

    def get(self, queue, auto_ack=True):
        """Waits for one: its method, its properties and its body."""

        def attempt():
            answer = self.channel.basic_get(queue, auto_ack)
            return answer[0] and answer

        return wait_until(attempt, f"a message in {queue}")

    def drain(self, queue):
        """The letters that wait now, in upper case if they are redelivered."""
        letters = ""
        while (answer := self.channel.basic_get(queue, auto_ack=True))[0]:
            letters += answer[2].decode().upper() if answer[0].redelivered else answer[2].decode()
        return letters

    def consume(self, queue, channel=None, **options):
        got = []
        (channel or self.channel).basic_consume(queue, lambda _, *delivery: got.append(delivery), **options)
        return got

    def wait(self, condition, what):
        return wait_until(lambda: self.connection.process_data_events(0) or condition(), what)

    def wait_for_counts(self, queue, waiting, *deliveries):
        """`deliveries` are pairs of a consumer's list and its length."""
        self.wait(lambda: all(len(got) >= count for got, count in deliveries), "deliveries")
        assert self.count(queue) == waiting
        assert [len(got) for got, _ in deliveries] == [count for _, count in deliveries]

    @contextlib.contextmanager
    def refusal(self, code, text=""):
        with pytest.raises(pika.exceptions.ChannelClosedByBroker) as caught:
            yield
        assert caught.value.reply_code == code
        assert text in caught.value.reply_text
        self.channel = self.new_channel()


def letters(deliveries):
    return "".join(body.decode() for _, _, body in deliveries)


def with_dead_letters(rabbit, name, arguments, **options):
    rabbit.channel.exchange_declare(name, "fanout")
    rabbit.channel.queue_bind(rabbit.queue(name + "dead"), name)
    rabbit.queue(name, {"x-dead-letter-exchange": name, **arguments}, **options)


def death_of(properties):
    return [(each["reason"], each["queue"], each["count"]) for each in properties.headers["x-death"]]
