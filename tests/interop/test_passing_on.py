"""Any broker is a way in."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import openwire
import outside
import pytest
import raw
import remoting
import web
from careless import SENDERS, Stomp, has_ended, take_exactly
from harness import PATIENCE, numbered, wait_until
from rabbit import Rabbit
from stomper import Stomper


def refuses(host, port=5672):
    with socket.socket() as trial:
        return trial.connect_ex((host, port)) != 0


def wait_for_way_in(broker):
    wait_until(lambda: not refuses(broker.host), f"{broker.name} to take clients")
    return broker


def send_over_each_protocol(cluster, broker):
    for protocol, kind in SENDERS.items():
        sender = kind(wait_for_way_in(broker).host, protocol)
        sender.fire(b"hello")
        assert take_exactly(cluster, protocol, 1, protocol) == [b"hello"]
        sender.close()


def test_clients_of_the_slave_and_of_a_spare_are_served_by_the_master(pair):
    master, slave = pair.wait_for_pair()
    spare = pair.add_broker("spare").start()
    send_over_each_protocol(pair, slave)
    with Rabbit(wait_for_way_in(spare).host) as sender, Rabbit(slave.host) as reader:
        sender.publish(sender.queue("q"), "ab")
        assert reader.drain("q") == "ab"
        listed = web.api(master, "GET", "connections")["connections"]
        own = {
            f"{each.getsockname()[0]}:{each.getsockname()[1]}" for each in map(socket_of, (sender, reader))
        }
        assert own <= {each["peer"] for each in listed if each["passed_on"]}
        assert web.metric(spare, "connections_passed_on") == 1


def socket_of(rabbit):
    return rabbit.connection._impl._transport._sock


def test_a_native_client_is_passed_on_only_if_it_has_one_address(pair):
    master, slave = pair.wait_for_pair()
    target = ["--broker", wait_for_way_in(slave).host]
    pair.send(numbered(1000), target=target)
    assert pair.receive(1000, target=target) == numbered(1000)
    assert "passes clients on" in pair.run("status", target=target).succeed().output.decode()
    peer = raw.connect(slave.host)
    peer.write(raw.native.Hello(client_id=b"one of several tries"))
    peer.expect(raw.native.Close, code=raw.native.UNAVAILABLE)
    receiver = pair.spawn("receive", "queue:q", "--count", 1, target=target)
    master.kill()
    pair.send([b"after"], target=target)
    assert receiver.succeed().lines == [b"after"]


def test_api_calls_for_the_master_are_passed_on_and_others_are_not(pair):
    master, slave = pair.wait_for_pair()
    wait_for_way_in(slave)
    web.api(slave, "PUT", "destinations", destination="queue:ä b")
    assert "queue:ä b" in web.destinations(master)
    queues = [{"name": f"q{number}", "vhost": "/", "durable": True} for number in range(3000)]
    web.api(slave, "POST", "definitions", body={"rabbit_version": "4.2.0", "queues": queues})
    assert web.api(slave, "GET", "destinations", match="q2999")["total"] == 1
    assert web.fetch(slave, "GET", "/api/v1/backup").text.startswith(
        web.fetch(master, "GET", "/api/v1/backup").text[:8]
    )
    assert web.fetch(slave, "GET", "/api/v1/destinations", {"Host": "elsewhere.example"}).status == 403
    assert web.api(slave, "GET", "status")["role"] == "slave"
    assert web.fetch(slave, "GET", "/healthz/master").status == 503
    assert slave.name in web.api(slave, "POST", "switchover")["result"]


def test_an_operators_commands_work_through_the_slave(pair):
    master, slave = pair.wait_for_pair()
    target = ["--broker", wait_for_way_in(slave).host]
    with Rabbit(master.host):
        assert b"amqp" in pair.run("connections", target=target).succeed().output.lower()
    pair.run("switchover", target=target).succeed()
    assert pair.wait_for_pair() == (slave, master)


def test_a_broker_is_ready_while_it_serves_or_is_in_sync(pair):
    master, slave = pair.wait_for_pair()
    spare = wait_for_way_in(pair.add_broker("spare").start())
    statuses = [web.fetch(each, "GET", "/healthz/ready").status for each in (master, slave, spare)]
    assert statuses == [200, 200, 503]


def test_the_slave_holds_new_clients_and_sends_old_ones_away_when_the_master_freezes(pair):
    master, slave = pair.wait_for_pair()
    old = [kind(wait_for_way_in(slave).host, "q") for kind in SENDERS.values()]
    master.freeze()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(web.api, slave, "PUT", "destinations", destination="queue:made")
        new = {protocol: pool.submit(kind, slave.host, protocol) for protocol, kind in SENDERS.items()}
    for protocol, connecting in new.items():
        connecting.result().fire(b"hello")
        assert take_exactly(pair, protocol, 1, protocol) == [b"hello"]
    assert call.result() == {} and "queue:made" in web.destinations(slave)
    wait_until(lambda: all(map(has_ended, old)), "the old connections to end")


def test_without_a_master_the_ports_close_and_what_was_sent_unasked_is_kept(pair):
    master, slave = pair.wait_for_pair()
    wait_for_way_in(slave)
    for server in (*pair.nameservers, master):
        server.kill()
    greeted, one_way = openwire.Wire(slave.host), remoting.Connection(slave.host)
    greeted.socket.sendall(openwire.greeting())
    one_way.post_send(b"kept", one_way=True)
    assert "cannot reach a master" in web.api(slave, "GET", "destinations", 503)["error"]
    assert greeted.read() is None and one_way.read() is None
    wait_until(lambda: refuses(slave.host), "the port to close")
    assert "does not serve" in web.api(slave, "GET", "destinations", 503)["error"]
    for server in pair.nameservers:
        server.start()
    assert take_exactly(pair, "rocketmq", 1, "t") == [b"kept"]


def test_back_pressure_and_large_messages_pass_in_both_directions(pair):
    _, slave = pair.wait_for_pair()
    bodies = [bytes([65 + number]) * (4 << 20) for number in range(24)]
    reader = Stomper(wait_for_way_in(slave).host)
    sender = Stomp(slave.host, "q")
    writer = threading.Thread(target=lambda: [sender.fire(body) for body in bodies])
    writer.start()
    reader.subscribe("/queue/q")
    assert [frame.body for frame in reader.take(len(bodies))] == bodies
    writer.join()
    reader.close()


def test_a_crowd_enters_through_the_slave_without_costing_it_its_place(pair):
    (master, slave), epoch = pair.wait_for_pair(), pair.epoch()
    wait_for_way_in(slave)
    crowd = [socket.create_connection((slave.host, 61613), PATIENCE) for _ in range(500)]
    for each in crowd:
        each.sendall(b"CONNECT\n\n\0")
    assert all(each.recv(4096).startswith(b"CONNECTED") for each in crowd)
    for each in crowd:
        each.close()
    wait_until(lambda: web.metric(slave, "connections_passed_on") == 0, "the tunnels to end")
    assert pair.epoch() == epoch and "too many connections" not in master.process.log


def test_the_master_frees_what_clients_of_a_frozen_slave_hold(pair):
    master, slave = pair.wait_for_pair()
    pair.send([b"a"])
    holder = Stomper(wait_for_way_in(slave).host)
    holder.subscribe("/queue/q", ack="client")
    holder.next()
    slave.freeze()
    assert pair.receive(1) == [b"a"]
    assert "closing the gateway's connection" in master.process.log


def test_it_can_be_switched_off(cluster):
    _, slave = cluster.start_pair("--pass-clients-on=false").wait_for_pair()
    assert "does not serve" in web.api(slave, "GET", "destinations", 503)["error"]
    assert "not the master" in web.api(slave, "POST", "switchover", 409)["error"]
    assert "only the master" in web.api(slave, "POST", "admit", 409)["error"]
    assert refuses(slave.host) and refuses(slave.host, 61613)


def test_a_port_that_the_master_has_switched_off_is_closed_with_a_reason(cluster):
    cluster.start_nameservers(1)
    cluster.add_broker("a", "--stomp-port", "off").start()
    cluster.wait_for_master()
    slave = wait_for_way_in(cluster.add_broker("b").start())
    with socket.create_connection((slave.host, 61613), PATIENCE) as client:
        client.sendall(b"CONNECT\n\n\0")
        assert client.recv(100) == b""
    slave.process.wait_for_log("the master has that port switched off")


@pytest.mark.parametrize("mode", ["postgresql", "shared store"])
def test_a_standby_is_a_way_in(cluster, mode):
    cluster.start_nameservers(1)
    shared = cluster.folder / "shared"
    if mode == "postgresql":
        flags, data = outside.Postgres(cluster).start().flags, None
    else:
        flags, data = ["--shared-store"], shared
        shared.mkdir()
        (shared / "shared-store").touch()
    for name in "ab":
        cluster.add_broker(name, *flags, data=data).start()
    (master, standby), epoch = cluster.wait_for_pair(), cluster.epoch()
    send_over_each_protocol(cluster, standby)
    assert "queue:stomp" in web.destinations(standby)
    assert web.fetch(standby, "GET", "/healthz/ready").status == 200
    master.kill()
    cluster.wait_for_master(epoch)
    Stomp(wait_for_way_in(master.start()).host, "q").fire(b"the other way round")
    assert cluster.receive(1) == [b"the other way round"]


def test_name_servers_give_out_the_groups_address(cluster):
    address = next(cluster.hosts)
    cluster.start_pair("--group-address", address, nameservers=1)
    cluster.run("create", "stream:t").succeed()
    route = wait_until(lambda: remoting.route(cluster.nameservers[0], "t"), "the route")
    assert route["brokerDatas"][0]["brokerAddrs"] == {"0": f"{address}:10911"}
    wire = openwire.Wire(cluster.nameservers[0].host, 9876)
    wire.socket.sendall(openwire.greeting())
    [control] = [each for each in wire.read_all() if each.type == openwire.CONTROL]
    assert openwire.string(f"tcp://{address}:61616") in control.data


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--advertise", "my_broker"], "underscore"),
        (["--group-address", "my_group"], "underscore"),
        (["--keepalived-file", "rank", "--group-address", "mq.example"], "needs an IP address"),
        (["--keepalived-file", "rank", "--group-address", "127.0.0.1"], "this machine's own"),
        (["--proxy-protocol-from", "10.0.0.0/33"], "neither an IP address nor a network"),
    ],
)
def test_bad_addresses_are_refused(cluster, flags, complaint):
    cluster.add_nameserver()
    assert complaint in cluster.add_broker("a", *flags, host="127.0.0.1").start().process.complaint()


@pytest.mark.parametrize(("entry", "fault"), [(0, "kill"), (1, "kill"), (1, "freeze")])
def test_a_rocketmq_pull_that_no_master_will_answer_ends_with_a_reset(pair, entry, fault):
    """Client 4.9 would wait for 30 s after an orderly end."""
    brokers = pair.wait_for_pair()
    connection = remoting.Connection(wait_for_way_in(brokers[entry]).host)
    connection.send(b"first")
    connection.post_pull(1, hold_ms=60_000)
    connection.call(remoting.MAX_OFFSET, topic="t", queueId=0)
    getattr(brokers[0], fault)()
    with pytest.raises(ConnectionResetError):
        connection.socket.recv(1)
