"""Celery's producer or its consumer, a worker, as the argument says."""

import contextlib
import itertools
import logging
import os
import sys
import time

from app import ADDRESS, PAUSE, PERIOD, failed, report
from celery import Celery

IS_PRODUCER = sys.argv[1] == "producer"
QUEUE = "celery-out" if IS_PRODUCER else "celery-in"

celery = Celery(broker=f"amqp://{ADDRESS}")
celery.conf.update(task_default_queue=QUEUE, task_default_queue_type=os.environ["QUEUE_TYPE"])


@celery.task(name="note")
def note(number):
    report(QUEUE, "received", number)


class Complaints(logging.Handler):
    """A worker tells of a lost connection only in its log."""

    def emit(self, record):
        report(QUEUE, "error", record.getMessage().strip().partition("\n")[0])


def produce():
    for number in itertools.count():
        try:
            note.delay(number)
            report(QUEUE, "sent", number)
        except Exception as error:
            failed(QUEUE, error)
        time.sleep(PERIOD)


def consume():
    """A worker that gives up is started again, as its supervisor would do."""
    logging.getLogger("celery.worker.consumer.consumer").addHandler(Complaints(logging.WARNING))
    with contextlib.suppress(SystemExit):
        celery.worker_main(["--quiet", "worker"])
    report(QUEUE, "exit", "worker")
    time.sleep(PAUSE)
    os.execv(sys.executable, sys.orig_argv)


if IS_PRODUCER:
    produce()
else:
    consume()
