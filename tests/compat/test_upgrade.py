"""The rise of the data format, against a real build of release 0.1.0."""

import socket

import pika
import pytest
import raw
from feeder import Feeder
from harness import BUILD, PATIENCE, REPLICATION_PORT, numbered, wait_until
from outside import Etcd, Postgres
from releases import install, programs_of
from talk import ACCEPT, BATCH, CONFIRM, SNAPSHOT, accept_link, numbers_of, read_frame, split_frame
from web import api, metric

pytestmark = pytest.mark.xdist_group("release")  # so that only one worker waits for its build

NEW = BUILD / "bin"
SMALL = ("--memory-limit", "1MiB", "--segment-size", "128KiB", "--journal-retain", "128KiB")


@pytest.fixture(scope="session")
def old():
    return programs_of("0.1.0")


def restart(server, programs):
    server.stop()
    return install(server, programs).start()


def folder_format(broker):
    """The version of its identity file, which is all that an earlier release looks at."""
    return int.from_bytes((broker.data / "identity").read_bytes()[8:12], "big")


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start_old_pair(cluster, old, *flags, nameservers=1, data=None):
    for _ in range(nameservers):
        install(cluster.add_nameserver(), old).start()
    for name in "ab":
        install(cluster.add_broker(name, *flags, data=data), old).start()
    return cluster.wait_for_pair()


def expect_wait(cluster, words):
    """The master has weighed the rise, and says why it stays at format 1."""
    group = cluster.wait_for_group(lambda group: words in group["upgrade_wait"], f"a wait {words}")
    master = cluster.brokers[group["master"]["name"]]
    assert group["data_format"] == folder_format(master) == 1
    expect_features(master, available=False)
    return master


def expect_rise(cluster, *brokers):
    group = cluster.wait_for_group(lambda group: group["data_format"] == 2, "format 2")
    assert group["upgrade_wait"] == ""
    wait_until(lambda: all(folder_format(broker) == 2 for broker in brokers), "the folders to have format 2")
    expect_features(cluster.brokers[group["master"]["name"]], available=True)


def expect_features(master, available):
    """What needs format 2 works on that master, or says that it waits for the upgrade."""
    assert api(master, "GET", "status")["data_format"] == (2 if available else 1)
    with pika.BlockingConnection(pika.ConnectionParameters(master.host)) as connection:
        try:
            connection.channel().queue_declare("ranked", durable=True, arguments={"x-max-priority": 100})
            assert available
        except pika.exceptions.ChannelClosedByBroker as refusal:
            assert not available
            assert "waits for the upgrade" in refusal.reply_text


def expect_folder_refused(broker, old):
    before = files_of(broker.data)
    assert (
        "it has format 2 and this release reads up to 1" in install(broker, old).start().process.complaint()
    )
    assert files_of(broker.data) == before


@pytest.mark.parametrize("mode", ["nameservers", "etcd", "database", "shared-store"])
def test_a_rolling_upgrade_under_load_has_a_way_back_until_the_last_broker_is_upgraded(cluster, old, mode):
    flags, data = [], None
    if mode == "etcd":
        flags = ["--arbiter", Etcd(cluster, 1).start().url]
    elif mode == "database":
        flags = Postgres(cluster).start().flags
    elif mode == "shared-store":
        flags, data = ["--shared-store"], cluster.folder / "shared"
        data.mkdir()
        (data / "shared-store").touch()
    first, second = start_old_pair(cluster, old, *flags, nameservers=3, data=data)
    feeder = Feeder(cluster.spawn("send", "queue:q"), chunk=5)

    def hand_over(master, programs):
        """Its successor serves alone before it comes back."""
        epoch = cluster.epoch()
        master.stop()
        successor = cluster.wait_for_master(epoch)
        if successor.command[0].startswith(str(NEW)) and master.command[0].startswith(str(old)):
            expect_wait(cluster, f"for broker {master.name} to return")
        install(master, programs).start()
        assert cluster.wait_for_pair(epoch) == (successor, master)

    def restart_follower(follower, programs):
        restart(follower, programs)
        cluster.wait_for_broker(follower, state="in-sync", newest_data_format=2 if programs == NEW else 1)
        cluster.wait_for_pair()

    restart(cluster.nameservers[0], NEW)
    restart_follower(second, NEW)
    hand_over(first, old)
    assert expect_wait(cluster, f"for broker {first.name} to be upgraded") is second
    hand_over(second, old)  # the way back: each has read what the new release wrote as master
    assert folder_format(first) == folder_format(second) == 1

    restart_follower(second, NEW)
    hand_over(first, NEW)
    expect_rise(cluster, first, second)
    for nameserver in cluster.nameservers[1:]:
        restart(nameserver, NEW)
        cluster.wait_for_nameservers()
    hand_over(second, NEW)
    cluster.expect_exactly(feeder.finish())
    second.stop()
    if mode == "shared-store":
        first.stop()
    expect_folder_refused(second, old)


def test_status_the_api_a_metric_and_the_log_say_what_the_rise_waits_for(cluster, old):
    first, second = start_old_pair(cluster, old)
    assert cluster.wait_for_group()["data_format"] == 1
    assert "must be upgraded first" in cluster.run("raise-format", "--yes").complaint()
    restart(second, NEW)
    cluster.wait_for_broker(second, state="in-sync", newest_data_format=2)
    cluster.wait_for_pair()
    cluster.run("switchover").succeed()
    wait = f"for broker {first.name} to be upgraded"
    expect_wait(cluster, wait)
    for target in (cluster.target, ["--broker", second.host]):
        table = cluster.run("status", target=target).succeed().output.decode()
        assert f"data format 1; the rise to 2 waits {wait}" in table
    assert api(second, "GET", "status")["upgrade_wait"] == wait
    assert (metric(second, "data_format"), metric(second, "upgrade_waiting")) == (1, 1)
    second.process.wait_for_log(f"the rise to data format 2 waits {wait}")
    assert wait in cluster.run("raise-format", "--yes").complaint()
    restart(first, NEW)
    expect_rise(cluster, first, second)
    assert (metric(second, "data_format"), metric(second, "upgrade_waiting")) == (2, 0)
    assert b"data format 2\n" in cluster.run("status").output
    assert all("the data format rises to 2" in broker.process.log for broker in (first, second))


@pytest.mark.parametrize("way_on", ["replacement", "command"])
def test_a_master_that_restarts_without_its_peer_waits_until_that_is_given_up(cluster, old, way_on):
    master, slave = start_old_pair(cluster, old)
    slave.kill()
    cluster.send(numbered(10))
    restart(master, NEW)
    expect_wait(cluster, "for an upgraded slave")
    if way_on == "replacement":
        expect_rise(cluster, master, cluster.add_broker("c").start())
    else:
        assert b"no way back" in cluster.run("raise-format", data=b"yes\n").succeed().output
        assert folder_format(master) == 2
        expect_rise(cluster, master)
        cluster.run("raise-format", "--yes").succeed()

    position = cluster.wait_for_broker(slave.start(), state="waiting")["position"]
    slave.process.wait_for_log(
        f"declines: the group's data has format 2, .* broker {slave.name} reads up to 1"
    )
    cluster.expect_exactly(numbered(10))
    assert "following master" not in slave.process.log
    assert cluster.wait_for_broker(slave)["position"] == position
    assert folder_format(slave) == 1


def test_a_spare_of_the_old_release_holds_the_rise_back_also_while_it_restarts(cluster, old):
    first, second = start_old_pair(cluster, old)
    restart(second, NEW)
    cluster.wait_for_broker(second, state="in-sync", newest_data_format=2)
    cluster.wait_for_pair()
    spare = cluster.add_broker("spare").start()
    cluster.wait_for_broker(spare, state="waiting")
    cluster.run("switchover").succeed()
    expect_wait(cluster, f"for broker {first.name} to be upgraded")
    first.stop()
    assert cluster.wait_for_pair() == (second, spare)
    expect_wait(cluster, f"for broker {first.name} to return")
    first.start()
    expect_wait(cluster, f"for broker {first.name} to be upgraded")
    restart(first, NEW)
    expect_rise(cluster, second, spare)


def test_a_new_group_begins_at_format_2_and_a_snapshot_carries_that(cluster, old):
    cluster.start_nameservers(1)
    master = cluster.add_broker("a", *SMALL).start()
    log = master.process.wait_for_log("(?s).*serving as master")[0]
    assert "the data format rises to 2" in log
    lines = [line.ljust(1000, b".") for line in numbered(3000)]
    cluster.send(lines)
    follower = install(cluster.add_broker("b", *SMALL), old).start()
    follower.process.wait_for_log("reads up to 1; upgrade that broker")
    assert "following master" not in follower.process.log
    restart(follower, NEW).process.wait_for_log("installed a snapshot")
    assert folder_format(follower) == 2
    assert cluster.fail_over()[0] is follower
    expect_rise(cluster, master, follower)
    cluster.expect_exactly(lines)


def test_a_group_is_founded_at_format_1_beside_a_broker_of_the_old_release(cluster, old):
    founder = install(cluster.add_broker("a"), old).start()
    cluster.send([b"kept"])
    founder.stop()
    early, late = cluster.add_nameserver().start(), cluster.add_nameserver()
    founder.command += ["--nameservers", f"{early.host},{late.host}"]
    install(founder, NEW).start()
    other = install(cluster.add_broker("b"), old).start()
    for broker in (founder, other):
        cluster.wait_for_broker(broker)
    late.start()
    assert cluster.wait_for_pair() == (founder, other)
    expect_wait(cluster, "for broker b to be upgraded")
    cluster.expect_exactly([b"kept"])


def test_a_lone_broker_rises_at_once_and_backups_keep_their_format(cluster, old):
    def restore(programs, backup, folder):
        words = [programs / "tandemq", "restore", cluster.folder / backup, "--data", cluster.folder / folder]
        return cluster.launch(words, "restore")

    broker = install(cluster.add_broker("lone"), old).start()
    cluster.send(numbered(10))
    cluster.run("backup", cluster.folder / "one.backup").succeed()
    restart(broker, NEW)
    expect_rise(cluster, broker)
    cluster.run("backup", cluster.folder / "two.backup").succeed()
    cluster.expect_exactly(numbered(10))
    broker.stop()
    expect_folder_refused(broker, old)
    assert "it has format 2" in restore(old, "two.backup", "refused").complaint()
    assert not (cluster.folder / "refused").exists()

    for backup, programs, version in (("one.backup", old, 1), ("two.backup", NEW, 2)):
        broker.wipe()
        restore(NEW, backup, "lone").succeed()
        assert folder_format(broker) == version
        install(broker, programs).start()
        cluster.expect_exactly(numbered(10))
        broker.stop()


def test_without_name_servers_a_database_waits_for_the_command_and_is_then_refused(cluster, old):
    database = Postgres(cluster).start()
    master = install(cluster.add_broker("a", *database.flags), old).start()
    cluster.send(numbered(10))
    restart(master, NEW)
    cluster.send(numbered(10, 10))
    [group] = cluster.status()["groups"]
    assert "raise-format" in group["upgrade_wait"]
    assert database.query("select format from tandemq_groups") == "1"
    api(master, "POST", "raise-format")
    assert database.query("select format from tandemq_groups") == "2"

    master.stop()
    before = database.query("select * from tandemq_groups")
    standby = install(cluster.add_broker("b", *database.flags), old).start()
    standby.process.wait_for_log("it holds the group in format 2, which needs a later release")
    assert database.query("select * from tandemq_groups") == before
    restart(standby, NEW)
    cluster.expect_exactly(numbered(20))
    assert folder_format(standby) == 2


@pytest.mark.parametrize("kind", [BATCH, SNAPSHOT])
def test_a_slave_confirms_nothing_of_a_format_that_it_does_not_know(cluster, kind):
    """The test stands between a real pair, and makes the master's frames claim format 3."""
    cluster.start_nameservers(1)
    between = next(cluster.hosts)
    master = cluster.add_broker("a", *SMALL, "--advertise", between).start()
    if kind == SNAPSHOT:
        cluster.send([line.ljust(1000, b".") for line in numbered(3000)], target=["--broker", master.host])
    cluster.wait_for_master()
    with socket.create_server((between, REPLICATION_PORT)) as listener:
        listener.settimeout(PATIENCE)
        slave = cluster.add_broker("b", *SMALL, "--master-timeout", "1min").start()
        with (
            accept_link(listener) as down,
            socket.create_connection((master.host, REPLICATION_PORT), PATIENCE) as up,
            down.makefile("rb") as from_slave,
            up.makefile("rb") as from_master,
        ):
            down.settimeout(PATIENCE)
            up.sendall(read_frame(from_slave) + read_frame(from_slave))
            greeting, accept = read_frame(from_master), read_frame(from_master)
            assert accept[0] == ACCEPT
            while (frame := read_frame(from_master))[0] != kind:
                pass
            _, header, body = split_frame(frame)
            header += b"\x10\3"
            down.sendall(greeting + accept + raw.prefix(kind, len(header), len(body)) + header + body)
            answers = [split_frame(read_frame(from_slave)) for _ in iter(lambda: from_slave.peek(1), b"")]
    assert answers
    # Fields 1 and 2 are the position and the bytes that it has taken.
    assert all(each == CONFIRM and not numbers_of(fields).keys() & {1, 2} for each, fields, _ in answers)
    slave.process.wait_for_log("has format 3 and this release reads up to 2")
    assert cluster.wait_for_broker(slave)["position"] == 0


@pytest.mark.parametrize("upgraded", ["slave", "master"])
def test_a_pair_of_two_releases_keeps_the_short_time_outs(cluster, old, upgraded):
    """Release 0.1.0 sends no heartbeats beside the link, and is asked for them only once."""
    master, slave = start_old_pair(cluster, old, "--disk-timeout", "10min")
    earlier = master
    restart(slave, NEW)
    cluster.wait_for_broker(slave, state="in-sync", newest_data_format=2)
    cluster.wait_for_pair()
    if upgraded == "master":
        cluster.run("switchover").succeed()
        assert cluster.wait_for_pair() == (slave, master)
    cluster.send(numbered(10))
    earlier.freeze()
    slave.process.wait_for_log(f"lost (master|slave) {earlier.name}: it is silent")
    cluster.expect_exactly(numbered(10))
    assert earlier.process.log.count("is the port right?") == 1


@pytest.mark.parametrize("upgraded", ["name servers", "master"])
def test_a_group_is_adopted_in_the_middle_of_an_upgrade(cluster, old, upgraded):
    master, slave = start_old_pair(cluster, old, nameservers=3)
    cluster.send(numbered(10))
    if upgraded == "master":
        epoch = cluster.epoch()
        restart(slave, NEW)
        cluster.wait_for_broker(slave, state="in-sync", newest_data_format=2, missing_at=[])
        cluster.wait_for_pair()
        cluster.run("switchover").succeed()
        master, slave = cluster.wait_for_pair(epoch)
    for nameserver in cluster.nameservers:
        nameserver.kill()
        nameserver.wipe()
    for nameserver in cluster.nameservers:
        install(nameserver, NEW if upgraded == "name servers" else old).start()
    cluster.wait_for_broker(master, missing_at=[])
    cluster.run("adopt", "--yes").succeed()
    assert cluster.fail_over() == (slave, master)
    cluster.expect_exactly(numbered(10))


def test_the_command_manages_groups_that_are_not_upgraded_yet(cluster, old):
    install(cluster.add_nameserver(), old).start()
    for name in "gh":
        install(cluster.add_broker(name, "--slave-timeout", "200ms", group=name), old).start()
        cluster.wait_for_master(name=name)
    cluster.run("create", "queue:q").succeed()
    cluster.run("create", "stream:s", "--groups", "h").succeed()
    cluster.run("drain", "--group", "h").succeed()
    assert [row["destination"] for row in api(cluster.brokers["g"], "GET", "streams")["streams"]] == [
        "stream:s"
    ]
    cluster.run("retire", "--group", "h").succeed()
