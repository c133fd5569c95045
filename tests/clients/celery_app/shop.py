"""A Celery application. BROKERS has the URLs; QUEUE and QUEUE_TYPE describe its queue.

As a program it is the application's client. Each line of its input is an expression, whose value it prints.
"""

import json
import os
import sys
import time
from datetime import timedelta  # noqa: F401  # for the expressions

from celery import Celery
from kombu import Exchange, Queue

QUEUE = os.environ["QUEUE"]
ARGUMENTS = {"x-queue-type": os.environ["QUEUE_TYPE"]}

app = Celery("shop", broker=os.environ["BROKERS"], backend="rpc://")
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    control_exchange=QUEUE,
    task_acks_late=True,
    task_default_queue=QUEUE,
    task_queues=[Queue(QUEUE, Exchange(QUEUE, "topic"), QUEUE, queue_arguments=ARGUMENTS)],
    worker_prefetch_multiplier=1,
    worker_redirect_stdouts=False,
)


@app.task
def add(a, b):
    return a + b


@app.task(bind=True, default_retry_delay=0.1)
def succeed_at(self, attempt):
    if self.request.retries < attempt:
        raise self.retry()
    return self.request.retries


@app.task(ignore_result=True)
def note(word, once_exists="/"):
    """Prints the word, and ends once that path exists."""
    os.write(1, f"note {word}\n".encode())  # in one piece, since the worker's processes share the file
    while not os.path.exists(once_exists):
        time.sleep(0.01)


def ask_worker(question):
    """None while no worker answers."""
    answers = getattr(app.control.inspect(limit=1), question)()
    return answers and next(iter(answers.values()))


def waiting():
    with app.connection_for_read() as connection:
        return connection.default_channel.queue_declare(QUEUE, passive=True).message_count


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(eval(line), default=str), flush=True)
