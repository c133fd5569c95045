"""Each documented option of ActiveMQ's failover transport, added to the README's URL, has its effect.

The cases run side by side, as stages.py describes, for both clients and both ways to the master. A case
that leaves out the name servers says why they cannot honour its option.
"""

import itertools
import json
import re
import time

import pytest
import readme_url
from harness import NAMESERVER_PORT, SOURCE, Cluster, wait_until
from jms.jvm import OPENWIRE_PORT
from jms_remote import Connection, JmsError, Jvm
from stages import Stage, Story

pytestmark = pytest.mark.xdist_group("failover-options")

CLIENTS = ("5.x", "6.x")
BROKERS, NAMESERVERS = "brokers", "nameservers"
DEFAULT_MAX_DELAY_MS = 30_000
DEFAULT_HANDSHAKE_SECONDS = 10
CLOCK_GRAIN_MS = 5
POLL_SECONDS = 0.2
MARK = 1_000_000  # plus a connection's number: a soTimeout that tells its warnings from others
CASES = {}


class Application:
    def __init__(self, story, jvm, way):
        self.story, self._jvm, self._way = story, jvm, way

    def addresses(self):
        """The master's comes first."""
        if self._way == NAMESERVERS:
            return [f"tcp://{server.host}:{NAMESERVER_PORT}" for server in self.story.cluster.nameservers]
        return [f"tcp://{broker.host}:{OPENWIRE_PORT}" for broker in (self.story.master, self.story.slave)]

    def connect(self, addresses=None, **options):
        connection = Connection(self._jvm)
        *others, last = addresses or self.addresses()
        marked = f"{last}?soTimeout={MARK + connection.number}"
        connection.ask("open", readme_url.url([*others, marked], options))
        connection.echo()
        return connection


def case(*ways):
    def register(function):
        CASES.update({(function.__name__, way): function for way in ways})
        return function

    return register


def eventually(condition, what):
    return wait_until(condition, what, longest_period=POLL_SECONDS)


def wait_for_host(connection, broker):
    eventually(lambda: connection.ask("host") == broker.host, f"a connection to {broker.name}")
    connection.echo()


def failed_attempts(connection, count):
    """Waits for that many warnings since the last success. Returns their times in ms, by attempt."""

    def logged():
        warnings = connection.ask("warnings", f"soTimeout={MARK + connection.number}")
        times = {}
        for ms, text in re.findall(r"(\d+) Failed to connect to [^\t]* after: (\d+) attempt", warnings):
            number = int(text)
            times = {n: at for n, at in times.items() if n < number} | {number: int(ms)}
        return times if len(times) >= count else None

    return eventually(logged, f"{count} failed attempts")


def pauses_ms(connection, count):
    times = list(failed_attempts(connection, count + 1).values())
    return [later - earlier + CLOCK_GRAIN_MS for earlier, later in itertools.pairwise(times)]


def test_the_readme_has_this_url():
    assert readme_url.url(["tcp://a:61616", "tcp://b:61616"]) in (SOURCE / "README.md").read_text()


def ride(connection):
    for stage in (Stage.KILLED, Stage.FROZEN, Stage.RESTORED):
        yield stage
        connection.echo()
    assert connection.ask("exception") == ""


@case(BROKERS, NAMESERVERS)
def the_url_rides_every_fault(app):
    yield from ride(app.connect())


@case(BROKERS, NAMESERVERS)
def the_url_rides_every_fault_with_its_addresses_reversed(app):
    yield from ride(app.connect(app.addresses()[::-1]))


@case(BROKERS, NAMESERVERS)
def the_url_does_not_wait_for_a_frozen_masters_greeting(app):
    yield Stage.REJOINED
    connection = app.connect()
    yield Stage.FROZEN
    connection.echo()
    assert time.monotonic() - app.story.began < DEFAULT_HANDSHAKE_SECONDS


@case(BROKERS, NAMESERVERS)
def nested_options_reach_the_brokers_connection(app):
    connection = app.connect(**{"nested.connectionTimeout": 1234})
    assert connection.ask("connection_timeout") == "1234"
    yield Stage.KILLED
    connection.echo()
    assert connection.ask("connection_timeout") == "1234"


@case(BROKERS, NAMESERVERS)
def initial_reconnect_delay_passes_before_the_first_attempt(app):
    connection = app.connect(initialReconnectDelay=1500, maxReconnectDelay=1500)
    yield Stage.KILLED
    connection.echo()
    lost, back = (json.loads(connection.ask(verb))[0] for verb in ("interruptions", "resumptions"))
    assert (back - lost) / 1e6 + CLOCK_GRAIN_MS >= 1500


@case(BROKERS, NAMESERVERS)
def max_reconnect_delay_ends_the_doubling(app):
    connection = app.connect(maxReconnectDelay=100, warnAfterReconnectAttempts=1)
    yield Stage.NO_BROKER
    assert min(pauses_ms(connection, 16)[4:]) >= 100  # with no bound, they would take minutes
    yield Stage.RESTORED
    connection.echo()


@case(BROKERS, NAMESERVERS)
def without_exponential_back_off_the_delay_stays(app):
    steady = {"useExponentialBackOff": "false", "initialReconnectDelay": 150}
    connection = app.connect(**steady, maxReconnectDelay=DEFAULT_MAX_DELAY_MS, warnAfterReconnectAttempts=1)
    yield Stage.NO_BROKER
    assert min(pauses_ms(connection, 12)) >= 150  # doubling, they would take minutes
    yield Stage.RESTORED
    connection.echo()


@case(BROKERS, NAMESERVERS)
def reconnect_delay_exponent_multiplies_the_delay(app):
    connection = app.connect(reconnectDelayExponent=5, maxReconnectDelay=1250, warnAfterReconnectAttempts=1)
    yield Stage.NO_BROKER
    assert pauses_ms(connection, 4)[3] >= 1250  # doubling, it would be 160
    yield Stage.RESTORED
    connection.echo()


@case(BROKERS, NAMESERVERS)
def warn_after_reconnect_attempts_spaces_the_warnings(app):
    connection = app.connect(warnAfterReconnectAttempts=3)
    yield Stage.NO_BROKER
    assert [number for number in failed_attempts(connection, 3) if number > 1][:2] == [3, 6]


@case(BROKERS)
def no_reconnect_attempts_connects_and_reports_the_first_failure(app):
    """A redirect is a reconnect."""
    connection = app.connect(maxReconnectAttempts=0)
    yield Stage.KILLED
    eventually(lambda: connection.ask("exception"), "the exception listener")
    with pytest.raises(JmsError):
        connection.echo()


@case(BROKERS, NAMESERVERS)
def max_reconnect_attempts_rides_a_failover_and_gives_up_without_a_broker(app):
    connection = app.connect(maxReconnectAttempts=12)
    yield Stage.KILLED
    connection.echo()
    yield Stage.FROZEN
    connection.echo()
    yield Stage.NO_BROKER
    eventually(lambda: connection.ask("exception"), "the exception listener")


@case(BROKERS, NAMESERVERS)
def max_reconnect_attempts_fails_a_start_without_a_broker(app):
    yield Stage.NO_BROKER
    with pytest.raises(JmsError, match="JMSException"):
        app.connect(maxReconnectAttempts=3)


@case(BROKERS)
def startup_max_reconnect_attempts_fails_a_start_without_a_broker(app):
    """The start ends once a name server has accepted the connection."""
    yield Stage.NO_BROKER
    with pytest.raises(JmsError, match="JMSException"):
        app.connect(startupMaxReconnectAttempts=2)


@case(BROKERS, NAMESERVERS)
def startup_max_reconnect_attempts_does_not_bound_later_ones(app):
    yield from ride(app.connect(startupMaxReconnectAttempts=2))


@case(BROKERS, NAMESERVERS)
def timeout_fails_a_send_and_keeps_the_connection(app):
    connection = app.connect(timeout=1000)
    yield Stage.NO_BROKER
    failed_attempts(connection, 2)  # a send that is already under way has no time-out
    with pytest.raises(JmsError, match="Failover timeout of 1000 ms"):
        connection.echo()
    yield Stage.RESTORED
    brokers = (app.story.master.host, app.story.slave.host)
    eventually(lambda: connection.ask("host") in brokers, "a connection to a broker")
    connection.echo()


@case(BROKERS, NAMESERVERS)
def randomize_spreads_connections_over_both_brokers(app):
    connections = {}

    def connect_once_more():
        connection = app.connect(randomize="true")
        if connections.setdefault(connection.ask("host"), connection) is not connection:
            connection.ask("close")
        return connections.keys() >= {app.story.master.host, app.story.slave.host}

    eventually(connect_once_more, "a connection to each broker")
    yield Stage.KILLED
    for connection in connections.values():
        connection.echo()


@case(BROKERS, NAMESERVERS)
def without_randomize_the_first_address_is_taken(app):
    connections = [app.connect() for _ in range(5)]
    assert {connection.ask("host") for connection in connections} == {app.story.master.host}
    yield Stage.KILLED
    for connection in connections:
        wait_for_host(connection, app.story.slave)
        connection.ask("close")


@case(BROKERS, NAMESERVERS)
def backup_keeps_a_second_connection_ready(app):
    connection = app.connect(backup="true")
    eventually(lambda: connection.ask("backups") == "1", "a backup")
    yield from ride(connection)


def returning_to(preferred, connection, story):
    wait_for_host(connection, preferred)
    yield Stage.KILLED
    wait_for_host(connection, story.slave)
    yield Stage.REJOINED
    wait_for_host(connection, preferred)
    for _ in range(20):
        connection.echo()
    assert len(json.loads(connection.ask("resumptions"))) < 10, "it does not stay there"


@case(BROKERS)
def priority_backup_returns_to_the_first_address(app):
    """The client would return to the first name server again and again."""
    yield from returning_to(app.story.master, app.connect(priorityBackup="true"), app.story)


@case(BROKERS, NAMESERVERS)
def priority_uris_name_the_address_to_return_to(app):
    preferred = f"tcp://{app.story.master.host}:{OPENWIRE_PORT}"
    connection = app.connect(app.addresses()[::-1], priorityBackup="true", priorityURIs=preferred)
    yield from returning_to(app.story.master, connection, app.story)


def sending_to_a_frozen_master(app, **options):
    """Returns the numbers of ten asynchronous sends that arrive while that master stays frozen."""
    yield Stage.REJOINED
    patient = {"nested.wireFormat.maxInactivityDuration": 3000}  # it must not leave before it has sent
    connection = app.connect(**options, **patient, **{"jms.useAsyncSend": "true"})
    yield Stage.FROZEN
    bodies = [f"{number}{'.' * 1000}" for number in range(10)]
    for body in bodies:
        connection.ask("send", body)
    return [int(body[0]) for body in connection.receive_until(bodies[-1]) if body in bodies]


@case(BROKERS, NAMESERVERS)
def track_messages_repeats_asynchronous_sends(app):
    arrived = yield from sending_to_a_frozen_master(app, trackMessages="true")
    assert arrived == list(range(10))


@case(BROKERS, NAMESERVERS)
def max_cache_size_bounds_what_is_repeated(app):
    arrived = yield from sending_to_a_frozen_master(app, trackMessages="true", maxCacheSize=8192)
    assert arrived[0] > 0
    assert arrived == list(range(arrived[0], 10))


@case(BROKERS)
def without_update_uris_the_urls_own_addresses_serve(app):
    """A redirect is an update."""
    yield from ride(app.connect(updateURIsSupported="false"))


@case(BROKERS, NAMESERVERS)
def without_reconnect_supported_it_still_fails_over(app):
    """The option only refuses a broker's order to move."""
    yield from ride(app.connect(reconnectSupported="false"))


@case(BROKERS)
def update_uris_url_supplies_the_addresses(app):
    """The file is read before each attempt, and so would replace a redirect."""
    nobody = next(app.story.cluster.hosts)
    listing = app.story.cluster.folder / f"addresses-{nobody}"
    listing.write_text(",".join(app.addresses()))
    yield from ride(app.connect([f"tcp://{nobody}:{OPENWIRE_PORT}"], updateURIsURL=listing.as_uri()))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("options")) as cluster:
        jvms = {client: Jvm(cluster, client) for client in CLIENTS}
        story = Story(cluster.start_pair())
        cluster.hosts = iter(list(cluster.hosts))  # a generator cannot serve several threads
        cases = {
            (client, name, way): function(Application(story, jvm, way))
            for client, jvm in jvms.items()
            for (name, way), function in CASES.items()
        }
        return story.play(cases)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("name", "way"), CASES)
def test_failover_option(outcomes, name, way, client):
    if failure := outcomes[client, name, way]:
        raise failure
