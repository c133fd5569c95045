"""Each limit of HTTP, users and config files admits its number, and refuses one more."""

import json
import re
import socket

import pytest
from capped import KIB, MIB, Limits, cap, start_capped, try_row
from harness import PATIENCE, Cluster, binary, numbered
from raw import Client
from web import HTTP_PORT, api, fetch, path_of

ADMIN = ("admin", "a password")
requests = Limits()
options = Limits()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("limits")) as cluster:
        (cluster.folder / "password").write_text(ADMIN[1])
        yield start_capped(cluster, "--admin-password-file", cluster.folder / "password")


def request(broker, method, route, body=None, **parameters):
    response = fetch(broker, method, path_of(route, **parameters), body=body, login=ADMIN)
    return None if response.status == 200 else json.loads(response.text)["error"]


def add_user(broker, name, **fields):
    return request(broker, "POST", "users", json.dumps({"password": None} | fields), name=name)


@requests.row(255)
def a_users_name(broker, size):
    return add_user(broker, "u" * size)


@requests.row(1024)
def a_password(broker, size):
    refusal = add_user(broker, "wordy", password="p" * size)
    return refusal or (api(broker, "GET", "status", login=("wordy", "p" * size)) and None)


@requests.row(255)
def a_signing_key(broker, size):
    return add_user(broker, "signer", signing_key="k" * size)


@requests.row(64)
def patterns_in_a_right(broker, count):
    patterns = ",".join(f"@{'v' * 255}:exchange:{number:0255}" for number in range(count))
    return add_user(broker, "mighty", read=patterns, write=patterns, admin=patterns)


@requests.row(1024)
def partitions_of_a_stream(broker, count):
    return request(broker, "PUT", "destinations", destination="stream:wide", partitions=count)


@requests.row(100 * 366 * 24 * 3600 * 1000, "100 years")
def the_age_that_a_stream_keeps(broker, keep_ms):
    return request(broker, "PUT", "destinations", destination="stream:old", keep_ms=keep_ms)


@requests.row(32 * MIB, "32 MiB")
def a_body(broker, size):
    return request(broker, "POST", "definitions", '{"rabbit_version": "3"}'.ljust(size))


@requests.row(2_000_000)
def values_of_a_body(broker, count):
    start = r'{"rabbit_version": "3", "a \"[,{\\": [ ], "topic_permissions": [{}'
    return request(broker, "POST", "definitions", start + ",null" * (count - 5) + "]}")


@requests.row(1000)
def rows_of_a_list(broker, count):
    return request(broker, "GET", "destinations", limit=count)


@requests.row(1000)
def messages_of_a_browse(broker, count):
    request(broker, "PUT", "destinations", destination="queue:q")
    return request(broker, "GET", "messages", destination="queue:q", limit=count)


@pytest.mark.parametrize("row", requests.rows)
def test_a_limit_of_a_request(broker, row):
    try_row(row, broker)


def test_the_url_and_headers_of_a_request(broker):
    """The HTTP library keeps its own notes in the same 64 KiB."""
    assert fetch(broker, "GET", "/healthz", {"Cookie2": "x" * 64 * KIB}).status == 431
    assert fetch(broker, "GET", "/healthz", {"Cookie2": "x" * 60 * KIB}).status == 200


def test_the_idlest_http_connection_makes_room(cluster):
    broker = start_capped(cluster)

    def is_served(connection):
        connection.sendall(b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return connection.recv(4096).startswith(b"HTTP/1.1 200")

    connections = []
    for _ in range(129):
        connections.append(socket.create_connection((broker.host, HTTP_PORT), PATIENCE))
        assert is_served(connections[-1])
    assert connections[0].recv(1) == b""
    assert all(map(is_served, connections[1:]))


def test_a_browse_ends_at_a_mebibyte(cluster):
    broker = start_capped(cluster)
    cluster.send([b"x" * 64 * KIB] * 17)
    answer = api(broker, "GET", "messages", destination="queue:q")
    assert [len(message["body"]) for message in answer["messages"]] == [64 * KIB] * 16
    assert not answer["complete"]


def test_a_replay_skips_only_so_many(cluster):
    broker = start_capped(cluster)
    cluster.send(numbered(9_999))
    assert api(broker, "POST", "replay", destination="queue:q")["complete"]
    cluster.send(numbered(2_000))
    answer = api(broker, "POST", "replay", destination="queue:q")
    assert not answer["complete"] and 10_000 <= answer["skipped"] < 10_000 + 1024


def test_metrics_show_only_the_largest_queues(cluster):
    broker = start_capped(cluster)
    client = Client(broker)
    for sequence, number in enumerate([*range(2001), *range(1, 2001)], 1):
        client.send(sequence, b"x", f"q{number}")
    client.wait_confirmed(4001)
    shown = set(re.findall(r'"(?:queue:)?(q\d+)"', fetch(broker, "GET", "/metrics").text))
    assert shown == {f"q{number}" for number in range(1, 2001)}


def check_config(cluster, text):
    path = cluster.folder / "broker.conf"
    path.write_text(text)
    flags = ["--data", cluster.folder / "data", "--config", path, "--check-config"]
    process = cluster.launch([*cap(), binary("tandemq-broker"), *flags], "check")
    return None if process.wait().code == 0 else process.complaint()


def listed(form, count, separator=","):
    return separator.join(form.format(number) for number in range(1, count + 1))


def bridge(rest, name="b"):
    return f"[bridge {name}]\nto-brokers = 127.0.0.1:1\n{rest}\n"


@options.row(512 * MIB, "512MiB")
def the_largest_message(cluster, size):
    return check_config(cluster, f"max-message-size = {size}\n")


@options.row(256)
def policy_sections(cluster, count):
    return check_config(cluster, listed("[queue q{}]\nmax-messages = 1\n", count, ""))


@options.row(16)
def bridges(cluster, count):
    return check_config(cluster, listed(bridge("queues = q{0}", "b{0}"), count, ""))


@options.row(64)
def queues_of_a_bridge(cluster, count):
    return check_config(cluster, bridge("queues = " + listed("q{}", count)))


@options.row(64)
def topics_of_a_bridge(cluster, count):
    return check_config(cluster, bridge("topics = " + listed("t{}", count)))


@options.row(16)
def hops(cluster, count):
    return check_config(cluster, bridge(f"queues = q\nmax-hops = {count}"))


@options.row(7)
def name_servers(cluster, count):
    return check_config(cluster, f"nameservers = {listed('127.0.0.{}', count)}\n")


@options.row(63)
def a_brokers_name(cluster, size):
    return check_config(cluster, f"name = {'n' * size}\n")


@options.row(2047, "under 2048 bytes")
def an_options_value(cluster, size):
    return check_config(cluster, f"http-names = {'n' * size}\n")


@options.row(4094)
def a_line(cluster, size):
    return check_config(cluster, "#" * size + "\n")


@pytest.mark.parametrize("row", options.rows)
def test_a_limit_of_a_config_file(cluster, row):
    try_row(row, cluster)
