"""A Celery worker with two processes, and so a prefetch of two."""

import itertools
import json
from pathlib import Path

import installs
import pytest
from harness import PATIENCE, wait_until

pytestmark = pytest.mark.xdist_group("rabbitmq")

APPLICATION = Path(__file__).with_name("celery_app")
WORKER = (
    "-m",
    "celery",
    "--app",
    "shop",
    "worker",
    "--concurrency",
    2,
    "--loglevel",
    "info",
    "--task-events",
)
PREFETCH = 2
serial = itertools.count()


class Shop:
    """A worker and a client of shop.py."""

    def __init__(self, cluster, hosts, queue_type):
        self.queue = f"shop{next(serial)}"
        python = installs.python_with(APPLICATION / "requirements.txt")
        environment = {
            "PYTHONPATH": str(APPLICATION),
            "BROKERS": ";".join(f"amqp://{host}" for host in hosts),
            "QUEUE": self.queue,
            "QUEUE_TYPE": queue_type,
        }
        self.worker = None
        self._launch_worker = lambda *flags: cluster.launch(
            [python, *WORKER, *flags], "worker", env=environment
        )
        self._client = cluster.launch([python, APPLICATION / "shop.py"], "client", env=environment)

    def start_worker(self, *flags):
        self.worker = self._launch_worker("--without-mingle", *flags)
        self.worker.wait_for_log(r" ready\.")

    def ask(self, expression):
        count = len(self._client.lines)
        self._client.write(f"{expression}\n".encode())
        self._client.wait_for_lines(count + 1)
        return json.loads(self._client.lines[count])

    def notes(self):
        return sorted(line.split()[1].decode() for line in self.worker.lines if line.startswith(b"note "))

    def wait_for_notes(self, words):
        wait_until(lambda: set(words) <= set(self.notes()), lambda: f"{words}; there are {self.notes()}")

    def wait_for_scheduled(self, count):
        wait_until(
            lambda: len(self.ask("ask_worker('scheduled')") or []) == count, f"{count} scheduled tasks"
        )


@pytest.fixture
def open_shop(cluster):
    shops = []

    def start(hosts, queue_type="classic", has_worker=True):
        shops.append(Shop(cluster, hosts, queue_type))
        if has_worker:
            shops[-1].start_worker()
        return shops[-1]

    yield start
    for worker in (shop.worker for shop in shops if shop.worker):
        worker.popen.terminate()  # a kill would leave its processes behind
        worker.wait()


def test_results_chains_retries_and_remote_control(open_shop, amqp_hosts):
    shop = open_shop(amqp_hosts)
    assert shop.ask(f"add.delay(2, 3).get({PATIENCE})") == 5
    assert shop.ask(f"(add.s(1, 2) | add.s(10))().get({PATIENCE})") == 13
    assert shop.ask(f"succeed_at.delay(2).get({PATIENCE})") == 2
    assert wait_until(lambda: shop.ask("ask_worker('ping')"), "the worker's answer") == {"ok": "pong"}


def test_scheduled_tasks_raise_the_prefetch_by_their_number(open_shop, both_brokers, tmp_path):
    """Not with RabbitMQ 4: there Celery sets a consumer's own prefetch, which cannot change while it runs."""
    shop = open_shop(both_brokers)
    shop.ask("[note.apply_async(['never'], countdown=3600) for _ in range(10)]")
    shop.ask("[note.apply_async([f'soon{n}'], eta=app.now() + timedelta(seconds=0.3)) for n in range(5)]")
    soon = [f"soon{n}" for n in range(5)]
    shop.wait_for_notes(soon)
    wait_until(lambda: (shop.ask("ask_worker('stats')") or {}).get("prefetch_count") == 10 + PREFETCH, "qos")
    shop.wait_for_scheduled(10)  # by this answer, the worker has told the broker of that prefetch

    gate = tmp_path / "gate"
    shop.ask(f"[note.delay(f'slow{{n}}', '{gate}') for n in range(5)]")
    try:
        shop.wait_for_notes(["slow0", "slow1"])
        assert shop.ask("waiting()") == 5 - PREFETCH
    finally:
        gate.touch()
    slow = [f"slow{n}" for n in range(5)]
    shop.wait_for_notes(slow)
    assert shop.notes() == slow + soon


def test_a_worker_on_several_queues_serves_each_while_the_first_has_work(open_shop, amqp_hosts):
    shop = open_shop(amqp_hosts, has_worker=False)
    queues = [shop.queue + letter for letter in "abc"]
    shop.ask(f"[note.apply_async([queue], queue=queue).id for queue in {queues} for _ in range(60)]")
    shop.start_worker("-Q", ",".join(queues), "--prefetch-multiplier", 4)  # Celery's default
    wait_until(lambda: len(shop.notes()) == 180, "all tasks")
    first = [line.split()[1].decode() for line in shop.worker.lines if line.startswith(b"note ")][:60]
    assert min(first.count(queue) for queue in queues) >= 10, first


def test_a_quorum_queue_delays_tasks_in_the_broker(open_shop, amqp_hosts):
    """Celery then declares a cascade of exchanges and of queues whose messages expire.

    It insists on that with each URL for many seconds, so it gets only the master's.
    """
    shop = open_shop(amqp_hosts[-1:], "quorum")
    shop.ask("[note.apply_async(['never'], countdown=3600) for _ in range(5)]")
    assert shop.ask(f"add.apply_async([2, 3], countdown=1).get({PATIENCE})") == 5
    assert shop.ask("waiting()") == 0
    assert shop.notes() == []


def test_a_worker_and_its_client_ride_through_a_failover(open_shop, shared_pair, both_brokers, tmp_path):
    shop = open_shop(both_brokers)
    gate = tmp_path / "gate"
    words = [f"before{n}" for n in range(8)]
    shop.ask("[note.apply_async(['never'], countdown=3600) for _ in range(5)]")
    shop.ask(f"[note.delay(word, '{gate}') for word in {words}]")
    try:
        shop.wait_for_notes(words[:PREFETCH])
        shared_pair.fail_over()
    finally:
        gate.touch()
    shop.ask("note.delay('after')")
    shop.wait_for_notes([*words, "after"])
    assert shop.ask(f"add.apply_async([2, 3], countdown=0.1).get({PATIENCE})") == 5
    assert set(shop.notes()) == {*words, "after"}
