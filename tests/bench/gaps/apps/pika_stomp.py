"""A producer and a consumer for each of pika and stomp-py. None asks for confirms or receipts."""

import contextlib
import itertools
import sys
import threading
import time

import pika
import stomp
from app import ADDRESS, PAUSE, PERIOD, failed, report


def pika_producer(queue, numbers):
    with pika.BlockingConnection(pika.ConnectionParameters(ADDRESS)) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        for number in numbers:
            channel.basic_publish("", queue, str(number), pika.BasicProperties(delivery_mode=2))
            report(queue, "sent", number)
            connection.sleep(PERIOD)


def pika_consumer(queue, _):
    def on_message(channel, method, _, body):
        report(queue, "received", int(body))
        channel.basic_ack(method.delivery_tag)

    with pika.BlockingConnection(pika.ConnectionParameters(ADDRESS)) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        channel.basic_consume(queue, on_message)
        channel.start_consuming()


def stomp_producer(queue, numbers):
    connection = stomp.Connection([(ADDRESS, 61613)])
    connection.connect("guest", "guest", wait=True)
    for number in numbers:
        connection.send(f"/queue/{queue}", str(number), persistent="true")
        report(queue, "sent", number)
        time.sleep(PERIOD)


def stomp_consumer(queue, _):
    connection = stomp.Connection([(ADDRESS, 61613)])
    ended = threading.Event()

    class Listener(stomp.ConnectionListener):
        def on_message(self, frame):
            report(queue, "received", int(frame.body))
            with contextlib.suppress(stomp.exception.StompException, OSError):  # on_disconnected follows
                connection.ack(frame.headers["message-id"], "1")

        def on_disconnected(self):
            ended.set()

    connection.set_listener("", Listener())
    connection.connect("guest", "guest", wait=True)
    connection.subscribe(f"/queue/{queue}", "1", ack="client-individual")
    ended.wait()
    raise ConnectionError("disconnected")


def reconnecting(work, queue):
    numbers = itertools.count()
    while True:
        try:
            work(queue, numbers)
        except Exception as error:
            failed(queue, error)
        time.sleep(PAUSE)


WORK = {"pika": (pika_producer, pika_consumer), "stomp-py": (stomp_producer, stomp_consumer)}

for name in sys.argv[1:]:
    for work, queue in zip(WORK[name], (f"{name}-out", f"{name}-in"), strict=True):
        threading.Thread(target=reconnecting, args=(work, queue)).start()
