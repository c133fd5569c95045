"""A drain costs a real RabbitMQ 4 no message. These need TANDEMQ_REFERENCE=1."""

import os
import re
import shutil

import harness
import pytest
import references
import web
from bridged import config, section, start_site, wait_for_bridge
from harness import binary, numbered, wait_until
from rabbit import Rabbit
from trap import Trap

pytestmark = [
    pytest.mark.skipif(os.environ.get("TANDEMQ_REFERENCE") != "1", reason="needs the real RabbitMQ"),
    pytest.mark.xdist_group("drain"),
]

ALL = {"configure": ".*", "write": ".*", "read": ".*"}
DEFINITIONS = {
    "users": [{"name": name, "password": "guest", "tags": []} for name in ("guest", "reader")],
    "vhosts": [{"name": "/"}, {"name": "shop"}],
    "permissions": [
        {"user": "guest", "vhost": "/", **ALL},
        {"user": "guest", "vhost": "shop", **ALL},
        {"user": "reader", "vhost": "/", "configure": "^$", "write": "^$", "read": r"^t\d+$"},
    ],
}
SMALL = ("--max-message-size", "4KiB")
LARGE = b"x" * 8000


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    with harness.Cluster(tmp_path_factory.mktemp("old")) as cluster:
        yield references.rabbitmq(cluster, DEFINITIONS)


@pytest.fixture
def source(old):
    with Rabbit(old) as client:
        yield client


@pytest.fixture
def home(tmp_path):
    with harness.Cluster(tmp_path) as home:
        yield home


def fill(source, name, bodies, limit=0, **arguments):
    """With the default limit, a single delivery that is not acknowledged loses a message."""
    arguments = {f"x-{key.replace('_', '-')}": value for key, value in arguments.items()}
    source.queue(name, {"x-queue-type": "quorum", "x-delivery-limit": limit} | arguments, durable=True)
    source.publish(name, bodies, delivery_mode=2)


def fill_backlog(source, name, bodies, **options):
    """Long enough to be fetched by a consumer; without a confirmation for each."""
    source.confirms = False
    source.channel = source.new_channel()
    fill(source, name, bodies, **options)
    expect_left(source, name, len(bodies))


def expect_left(source, name, count):
    wait_until(lambda: source.count(name) == count, lambda: f"{count} to be left, not {source.count(name)}")


def wait_for_detail(broker, words, **expected):
    def find():
        detail = wait_for_bridge(broker, **expected)["detail"]
        return words in detail and detail

    return wait_until(find, lambda: f"{words!r} in {wait_for_bridge(broker)}")


def restart(broker, text=None):
    if broker.process.running:
        broker.kill()
    if text is not None:
        config(broker.cluster, broker.name, text)
    broker.start().process.wait_for_log("serving as master")


def resume(home, broker):
    """Follows the advice in the status."""
    home.run(
        *re.search(r"tandemq (delete \S+)", wait_for_detail(broker, "stopped"))[1].split(), "--yes"
    ).succeed()


def start_with_queue(home, name, arguments, text, **options):
    broker = start_site(home, "new")
    with Rabbit(broker.host) as here:
        here.queue(name, arguments, durable=True, **options)
    restart(broker, text)
    return broker


def test_a_missing_a_forbidden_and_a_stream_queue_do_not_disturb_another(home, old, source, name):
    fill(source, name, numbered(300))
    fill(source, f"{name}.secret", [b"secret"])
    source.queue(f"{name}0000", {"x-queue-type": "stream"}, durable=True)
    (home.folder / "password").write_text("guest")
    queues = f"{name}, {name}9999, {name}.secret, {name}0000"
    text = section(from_rabbitmq=old, queues=queues, user="reader", password_file=home.folder / "password")
    broker = start_site(home, "new", text)
    for words in ("NOT_FOUND", "ACCESS_REFUSED", "not supported by stream"):
        assert "stopped" not in wait_for_detail(broker, words, state="impaired", moved=300)
    home.expect_exactly(numbered(300), queue=name)
    expect_left(source, f"{name}.secret", 1)
    fill(source, f"{name}9999", [b"late"])
    assert home.receive(1, queue=f"{name}9999") == [b"late"]


@pytest.mark.parametrize("when_full", ["hold", "refuse", "drop-oldest"])
def test_a_full_queue_takes_only_what_fits_through_kills(home, old, source, name, when_full):
    fill(source, name, numbered(30))
    fill(source, f"{name}.other", numbered(30))
    text = f"[queue {name}]\nmax-messages = 5\nwhen-full = {when_full}\n"
    broker = start_site(home, "new", text + section(from_rabbitmq=old, queues=f"{name}, {name}.other"))
    wait_for_detail(broker, f"the queue {name} is full", state="impaired", moved=35)
    broker.stop()
    for _ in range(3):
        restart(broker)
        wait_for_detail(broker, "is full")
    expect_left(source, name, 25)
    assert home.receive(30, queue=name) == numbered(30)


@pytest.mark.parametrize("overflow", ["drop-head", "reject-publish", "reject-publish-dlx"])
@pytest.mark.parametrize("limit", [{"x-max-length": 3}, {"x-max-length-bytes": 20}])
def test_a_shorter_queue_here_drops_nothing(home, old, source, name, limit, overflow):
    fill(source, name, numbered(10))
    broker = start_with_queue(
        home, name, limit | {"x-overflow": overflow}, section(from_rabbitmq=old, queues=name)
    )
    wait_for_bridge(broker, state="blocked", moved=3)
    assert home.receive(10, queue=name) == numbered(10)


@pytest.mark.parametrize(
    "arguments",
    [
        {"x-message-ttl": 500},
        {"x-message-ttl": 500, "x-dead-letter-exchange": "absent"},
        {"x-expires": 600000},
    ],
)
def test_a_queue_that_would_drop_a_backlog_gets_only_what_is_consumed(home, old, source, name, arguments):
    fill(source, name, numbered(20))
    broker = start_with_queue(home, name, arguments, section(from_rabbitmq=old, queues=name))
    wait_for_detail(broker, next(iter(arguments)), state="blocked", moved=0)
    expect_left(source, name, 20)
    assert home.receive(20, queue=name) == numbered(20)


def test_a_transient_message_that_expires_in_a_queue_that_was_missing_is_kept(home, old, source, name):
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=source.queue(name, durable=True)))
    wait_for_bridge(broker, state="running")
    source.publish(name, [b"retry"], expiration="2000")
    assert home.receive(1, queue="ActiveMQ.DLQ") == [b"retry"]


def test_nothing_is_taken_while_the_disk_is_full(home, old, source, name):
    fill(source, name, numbered(10))
    reserve = f"{shutil.disk_usage(home.folder).total >> 20}MiB"
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=name), "--disk-reserve", reserve)
    for _ in range(3):
        wait_for_detail(broker, "disk", state="blocked", moved=0)
        restart(broker)
    broker.command[-1] = "256MiB"
    restart(broker)
    assert home.receive(10, queue=name) == numbered(10)


def test_an_oversized_message_is_tried_once_and_moves_when_the_limit_is_raised(home, old, source, name):
    fill(source, name, [b"before", LARGE, b"after"], limit=1)
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=name), *SMALL)
    assert home.receive(2, queue=name) == [b"before", b"after"]
    broker.stop()
    for _ in range(3):
        restart(broker)
        wait_for_detail(broker, "Raise --max-message-size", state="impaired")
    expect_left(source, name, 1)
    assert [queue["name"] for queue in web.api(broker, "GET", "definitions")["queues"]] == [name]
    broker.command[-1] = "16KiB"
    restart(broker)
    assert home.receive(1, queue=name) == [LARGE]


def test_the_consumer_timeout_returns_a_held_message_only_once(home, old, source, name):
    fill(source, name, [LARGE], limit=1, consumer_timeout=500)
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=name), *SMALL)
    wait_for_detail(broker, "stopped", refused=1)
    source.publish(name, [b"behind"])
    assert source.get(name)[2] == LARGE
    resume(home, broker)
    assert home.receive(1, queue=name) == [b"behind"]


def test_a_message_that_waits_for_room_survives_the_consumer_timeout(home, old, source, name):
    fill(source, name, [b"first one", b"second one"], limit=1, consumer_timeout=500)
    broker = start_with_queue(home, name, {"x-max-length-bytes": 12}, section(from_rabbitmq=old, queues=name))
    wait_for_bridge(broker, state="blocked", moved=1)
    fill(source, f"{name}.clock", [b"times out later"], consumer_timeout=500)
    holder = source.new_channel()
    holder.basic_get(f"{name}.clock")
    source.wait(lambda: holder.is_closed, "the time-out")
    assert home.receive(2, queue=name) == [b"first one", b"second one"]


def test_a_connection_that_always_breaks_at_one_message_stops_the_drain(home, old, source, name):
    fill(source, name, [b"fine"], limit=2)
    with Trap(next(home.hosts), (old, 5672), b"fatal", cuts=True) as trap:
        broker = start_site(home, "new", section(from_rabbitmq=trap.host, queues=name))
        assert home.receive(1, queue=name) == [b"fine"]
        source.publish(name, [b"fatal"])
        wait_for_detail(broker, "stopped", state="impaired")
        assert trap.sprung == 2
        trap.word = None
        resume(home, broker)
        assert home.receive(1, queue=name) == [b"fatal"]


def test_masters_that_die_again_and_again_with_a_message_in_hand_do_not_lose_it(home, old, source, name):
    fill(source, name, [], limit=2)
    with Trap(next(home.hosts), (old, 5672), b"fatal") as trap:
        home.start_pair(*config(home, "new", section(from_rabbitmq=trap.host, queues=name)), nameservers=1)
        master, _ = home.wait_for_pair()
        wait_for_bridge(master, state="running")
        source.publish(name, [b"fatal"])
        wait_until(lambda: trap.sprung == 1, "the first delivery")
        home.fail_over()
        wait_until(lambda: trap.sprung == 2, "the second delivery")
        for _ in range(3):
            master, _ = home.fail_over()
            wait_for_detail(master, "stopped", state="impaired")
        assert trap.sprung == 2
        trap.word = None
        resume(home, master)
        assert home.receive(1, queue=name) == [b"fatal"]


def test_switchovers_under_load_return_and_repeat_nothing(home, old, source, name):
    lines = numbered(3000)
    fill(source, name, lines)
    home.start_pair(*config(home, "new", section(from_rabbitmq=old, queues=name)), nameservers=1)
    for _ in range(4):
        home.wait_for_pair()
        home.run("switchover").succeed()
    assert home.receive(len(lines), queue=name) == lines
    expect_left(source, name, 0)


@pytest.mark.parametrize(("count", "room"), [(10, 4), (3000, 2000)])
def test_an_auto_delete_queue_outlives_the_drains_connection(home, old, source, name, count, room):
    source.publish(source.queue(name, durable=True, auto_delete=True), numbered(count))
    broker = start_site(
        home, "new", f"[queue {name}]\nmax-messages = {room}\n" + section(from_rabbitmq=old, queues=name)
    )
    wait_for_bridge(broker, state="blocked", moved=room)
    broker.stop()
    restart(broker)
    assert home.receive(count, queue=name) == numbered(count)


@pytest.mark.parametrize(
    ("limit", "moved"), [({"x-max-length": 1111}, 1111), ({"x-max-length-bytes": 809000}, 1100)]
)
def test_no_more_of_a_backlog_is_taken_than_fits(home, old, source, name, limit, moved):
    lines = [b"%09d" % number for number in range(1000)] + [LARGE] * 1500
    fill_backlog(source, name, lines)
    broker = start_with_queue(home, name, limit, section(from_rabbitmq=old, queues=name))
    wait_for_bridge(broker, state="blocked", moved=moved)
    expect_left(source, name, len(lines) - moved)
    restart(broker)
    assert home.receive(len(lines), queue=name) == lines


def test_a_clean_stop_takes_all_that_was_ordered_though_it_is_many_batches(home, old, source, name):
    lines = numbered(600) + [b"x" * 500000] * 200 + numbered(1500)
    fill_backlog(source, name, lines)
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=name))
    wait_until(lambda: wait_for_bridge(broker)["moved"] > 600, "the large messages")
    broker.stop()
    restart(broker)
    assert home.receive(len(lines), queue=name) == lines
    expect_left(source, name, 0)


def test_an_oversized_message_in_a_backlog_is_not_acknowledged_with_the_others(home, old, source, name):
    lines = numbered(2000)
    fill_backlog(source, name, [*lines[:600], LARGE, *lines[600:]], limit=1)
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=name), *SMALL)
    assert home.receive(len(lines), queue=name) == lines
    broker.stop()
    expect_left(source, name, 1)
    assert source.get(name)[2] == LARGE


def test_a_connection_that_always_breaks_within_a_backlog_stops_the_drain(home, old, source, name):
    lines = numbered(2000)
    lines[600] = b"fatal"
    fill_backlog(source, name, lines, limit=2)
    with Trap(next(home.hosts), (old, 5672), b"fatal", cuts=True) as trap:
        broker = start_site(home, "new", section(from_rabbitmq=trap.host, queues=name))
        wait_for_detail(broker, "stopped", state="impaired")
        assert trap.sprung == 2
        trap.word = None
        resume(home, broker)
        expect_left(source, name, 0)
        broker.stop()
    restart(broker, "")
    with Rabbit(broker.host) as here:
        assert set(home.receive(here.count(name), queue=name)) == set(lines)


@pytest.mark.parametrize(
    ("user", "has_rival", "consumes"),
    [("guest", False, True), ("guest", True, False), ("reader", False, False)],
)
def test_a_consumer_is_used_only_alone_and_with_the_right_to_configure(
    home, old, source, name, user, has_rival, consumes
):
    fill_backlog(source, name, numbered(2000), limit=1)
    if has_rival:
        source.channel.basic_qos(prefetch_count=1)
        source.consume(name)
    (home.folder / "password").write_text("guest")
    with Trap(next(home.hosts), (old, 5672), b"tandemq-1") as trap:
        login = {"user": user, "password_file": home.folder / "password"}
        broker = start_site(home, "new", section(from_rabbitmq=trap.host, queues=name, **login))
        wait_until(lambda: trap.sprung or wait_for_bridge(broker)["moved"] > 1200, "a consumer or progress")
        assert trap.sprung == consumes


def test_a_backlog_that_turns_out_to_have_expired_does_not_hold_up_the_drain(home, old, source, name):
    source.publish(source.queue(name, durable=True), numbered(600))
    source.publish(name, numbered(2000), expiration="1")
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=name))
    assert home.receive(600, queue=name) == numbered(600)
    wait_until(
        lambda: not source.channel.queue_declare(name, passive=True).method.consumer_count, "the cancel"
    )
    source.publish(name, [b"late"])
    assert home.receive(1, queue=name) == [b"late"]
    broker.stop()
    expect_left(source, name, 0)


def test_a_queue_with_a_single_active_consumer_is_drained(home, old, source, name):
    fill(source, name, numbered(50), single_active_consumer=True)
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=name))
    wait_for_bridge(broker, state="running", moved=50)
    home.expect_exactly(numbered(50), queue=name)


@pytest.mark.parametrize("vhost", ["/", "shop"])
def test_a_retry_returns_by_its_own_keys_in_its_own_virtual_host(home, old, name, vhost):
    def declare(client, ttl_ms):
        client.channel.exchange_declare(name, "direct", durable=True)
        client.channel.exchange_declare(f"{name}.delay", "fanout", durable=True)
        client.queue(name, {"x-message-ttl": ttl_ms, "x-dead-letter-exchange": name}, durable=True)
        client.channel.queue_bind(name, f"{name}.delay")
        for key in ("bill", "audit"):
            client.channel.queue_bind(client.queue(f"{name}.{key}", durable=True), name, key)

    broker = start_site(home, "new", "", "--amqp-virtual-hosts", "shop")
    with Rabbit(old, virtual_host=vhost) as there, Rabbit(broker.host, virtual_host=vhost) as here:
        declare(here, 1)
        declare(there, 600000)
        there.publish("bill", "abc", f"{name}.delay", headers={"CC": ["audit"]})
    restart(broker, section(from_rabbitmq=old, queues=name, virtual_host=vhost))
    with Rabbit(broker.host, virtual_host=vhost) as here:
        for key in ("bill", "audit"):
            got = [here.get(f"{name}.{key}") for _ in range(3)]
            assert [body for _, _, body in got] == [b"a", b"b", b"c"]
            assert got[0][1].headers["x-death"][0]["exchange"] == f"{name}.delay"


def test_a_missing_queue_is_created_in_the_virtual_host_of_the_source(home, old, name):
    with Rabbit(old, virtual_host="shop") as there:
        there.channel.queue_bind(there.queue(name, durable=True), "amq.topic", "order.*")
        there.publish("order.paid", "a", "amq.topic")
    text = section(from_rabbitmq=old, queues=name, virtual_host="shop")
    command = [binary("tandemq-broker"), "--data", home.folder / "data", *config(home, "bad", text)]
    assert "vhost shop not found" in home.launch(command, "bad").complaint()
    broker = start_site(home, "new", text, "--amqp-virtual-hosts", "shop")
    wait_for_bridge(broker, moved=1)
    with Rabbit(broker.host, virtual_host="shop") as here:
        method, _, body = here.get(name)
    assert (method.exchange, method.routing_key, body) == ("amq.topic", "order.paid", b"a")
    with Rabbit(broker.host) as here, here.refusal(404):
        here.count(name)


def test_the_status_names_each_queue_that_is_in_trouble(home, old, name):
    queues = [f"{name}.missing.{number}" for number in range(12)]
    broker = start_site(home, "new", section(from_rabbitmq=old, queues=", ".join(queues)))
    for queue in queues:
        wait_for_detail(broker, f"{queue}: ")
    status = home.launch([binary("tandemq"), "status", "--broker", broker.host], "status")
    status.wait()
    assert all(f"{queue}: ".encode() in status.output for queue in queues)
