"""tandemq-setup."""

import grp
import os
import signal
import socket
import ssl
import subprocess

import pytest
from harness import NAMESERVER_PORT, Cluster, binary, loopback_hosts
from pages import effective_config, run, run_setup_of, verify_certificate

HOSTS = ["10.0.0.1", "mq2.example.com", "fd00::3"]
SECRETS = ["admin-password", "cluster-secret", "host.key"]
OWN_GROUP = grp.getgrgid(os.getegid()).gr_name


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def succeed(*words):
    return run(binary("tandemq-setup"), *words)


def complaint(*words):
    result = subprocess.run([binary("tandemq-setup"), *words], capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def install(share, target):
    return succeed("install", share, "--to", target, "--readers", OWN_GROUP)


def installed_config(share, target, server="broker"):
    install(share, target)
    return effective_config(f"tandemq-{server}", "--config", target / f"{server}.conf")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def changed(before, after):
    return sorted(name for name in before if before[name] != after[name])


def test_each_host_gets_its_share_and_no_secret_is_shown(tmp_path):
    output = succeed("create", "c", *HOSTS, "--name", "MQ2.example.com=mq.example.com,192.0.2.7")
    files = contents(tmp_path / "c")
    for name in ("cluster-secret", "admin-password"):
        assert files[name].strip().decode() not in output
        assert {files[f"hosts/{host}/{name}"] for host in HOSTS} == {files[name]}
    assert list(files.values()).count(files["ca/ca.key"]) == 1
    assert len({files[f"hosts/{host}/host.key"] for host in HOSTS}) == 3
    assert [f"hosts/{host}/broker.conf" in files for host in HOSTS] == [True, True, False]
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))

    first, second, third = (tmp_path / "c" / "hosts" / host for host in HOSTS)
    verify_certificate(first, "host", "-purpose", "sslserver", "-verify_ip", HOSTS[0])
    verify_certificate(second, "host", "-verify_hostname", "mq.example.com", "-verify_ip", "192.0.2.7")
    verify_certificate(third, "host", "-purpose", "sslclient", "-verify_ip", HOSTS[2])
    text = run("openssl", "x509", "-noout", "-text", "-in", first / "host.crt")
    assert ("P-256" in text, "CA:FALSE" in text, "mq.example.com" in text) == (True, True, False)

    config = installed_config(second, tmp_path / "second")
    assert (config["host"], config["advertise"]) == ("0.0.0.0", HOSTS[1])
    assert config["http-names"] == "mq.example.com"
    assert config["nameservers"] == "10.0.0.1:9876,mq2.example.com:9876,[fd00::3]:9876"
    assert installed_config(third, tmp_path / "third", "nameserver")["host"] == HOSTS[2]


def served_certificate(host, authority):
    context = ssl.create_default_context(cafile=authority)
    plain = socket.create_connection((host, NAMESERVER_PORT), 60)
    with context.wrap_socket(plain, server_hostname=host) as secured:
        return secured.getpeercert()["serialNumber"]


def test_its_files_make_a_pair_that_takes_up_renewed_certificates(tmp_path):
    addresses = loopback_hosts()
    hosts = [next(addresses) for _ in range(3)]
    succeed("create", "c", *hosts)
    with Cluster(tmp_path) as cluster:
        servers = {}
        for host in hosts:
            install(f"c/hosts/{host}", tmp_path / host)
            for config in (tmp_path / host).glob("*.conf"):
                words = [binary(f"tandemq-{config.stem}"), "--config", config, "--data", f"{config}.data"]
                servers[host, config.stem] = cluster.launch(words, config.stem)
        for host in hosts[:2]:
            servers[host, "broker"].wait_for_log("following master|follows, from")

        old = served_certificate(hosts[0], "c/ca/ca.crt")
        succeed("renew", "c")
        install(f"c/hosts/{hosts[0]}", tmp_path / hosts[0])
        servers[hosts[0], "nameserver"].signal(signal.SIGHUP)
        servers[hosts[0], "nameserver"].wait_for_log("reloaded the certificates")
        assert served_certificate(hosts[0], "c/ca/ca.crt") != old


def test_the_pages_mapped_ports_are_advertised(tmp_path):
    run_setup_of("on your workstation, for mapped ports", tmp_path)
    share = tmp_path / "mapped" / "hosts" / "10.0.0.2"
    config = installed_config(share, tmp_path / "etc")
    assert (config["host"], config["port"], config["advertise"]) == ("10.0.0.2", "7650", "192.0.2.1")
    ports = [
        config[f"advertise-{kind}port"] for kind in ("", "replication-", "openwire-", "rocketmq-", "http-")
    ]
    assert ports == ["27650", "27651", "21616", "20911", "28161"]
    assert config["nameservers"] == "192.0.2.1:19876,192.0.2.1:29876,192.0.2.1:39876"
    verify_certificate(share, "host", "-verify_ip", "192.0.2.1")


def test_later_commands_change_no_secret(tmp_path):
    folder = tmp_path / "c"
    succeed("create", "c", "a", "b", "c", "--group", "Shop", "--name", "b=*.b.example.com")
    before = contents(folder)
    assert "not empty" in complaint("create", "c", "a", "b", "c")
    assert "not among the hosts" in complaint("renew", "c", "a", "d")
    assert "not a host name" in complaint("add", "c", "--brokers", "d,e_")
    assert contents(folder) == before

    succeed("renew", "c", "b", "--days", "2")
    assert changed(before, contents(folder)) == ["hosts/b/host.crt"]
    verify_certificate(folder / "hosts" / "b", "host", "-verify_hostname", "x.b.example.com")
    before = contents(folder)
    succeed("add", "c", "--brokers", "d", "--name", "c=more")
    assert changed(before, contents(folder)) == ["hosts/c/host.crt", "plan"]
    assert installed_config(folder / "hosts" / "d", tmp_path / "d")["group"] == "Shop"
    before = contents(folder)
    succeed("add", "c", "--nameservers", "d,e")
    assert changed(before, contents(folder)) == [*(f"hosts/{host}/broker.conf" for host in "abd"), "plan"]


def test_an_address_is_added_to_the_brokers_alone(tmp_path):
    folder = tmp_path / "c"
    succeed("create", "c", "10.0.0.1", "b", "c", "--listen", "b=10.0.0.2")
    before = contents(folder)
    assert "belongs to b" in complaint("add", "c", "--address", "10.0.0.2")
    assert "cluster that has an --address" in complaint(
        "install", "c/hosts/b", "--to", tmp_path / "etc", "--readers", OWN_GROUP, "--interface", "lo"
    )
    assert contents(folder) == before

    succeed("add", "c", "--address", "10.0.0.9")
    names = [f"hosts/{host}/{name}" for host in ("10.0.0.1", "b") for name in ("broker.conf", "host.crt")]
    assert changed(before, contents(folder)) == [*names, "plan"]
    assert not (folder / "hosts" / "c" / "keepalived.conf").exists()
    assert "--listen d=ADDRESS" in complaint("add", "c", "--brokers", "d")

    succeed("add", "c", "--brokers", "10.0.0.4")
    spare = folder / "hosts" / "10.0.0.4"
    verify_certificate(spare, "host", "-verify_ip", "10.0.0.9")
    assert "group-address = 10.0.0.9\n" in (spare / "broker.conf").read_text()
    assert "unicast_peer { 10.0.0.1 10.0.0.2 }" in " ".join((spare / "keepalived.conf").read_text().split())


def test_a_client_certificate_names_its_user_and_serves_nothing(tmp_path):
    succeed("create", "c", "admin")
    succeed("client", "c", "Shop.eu")
    client = tmp_path / "c" / "clients" / "Shop.eu"
    verify_certificate(client, "client", "-purpose", "sslclient")
    with pytest.raises(AssertionError, match="unsuitable certificate purpose"):
        verify_certificate(client, "client", "-purpose", "sslserver")
    assert run("openssl", "x509", "-noout", "-subject", "-in", client / "client.crt").endswith("Shop.eu\n")
    assert "CN" not in run("openssl", "x509", "-noout", "-subject", "-in", "c/hosts/admin/host.crt")
    for name in ("../x", "a/CN=admin", "", "x" * 64):
        assert "is not a name" in complaint("client", "c", name)


def test_install_closes_secrets_and_keeps_what_an_operator_has_changed(tmp_path):
    etc = tmp_path / "etc"
    etc.mkdir()
    (etc / "broker.conf").write_text("data = /the/packages\n")
    succeed("create", "c", "a", "b", "c")
    install("c/hosts/a", etc)
    assert (etc / "broker.conf.old").read_text() == "data = /the/packages\n"
    modes = {path.name: path.stat().st_mode & 0o777 for path in etc.iterdir()}
    assert sorted(name for name, mode in modes.items() if mode == 0o640) == SECRETS
    assert {modes[name] for name in ("ca.crt", "host.crt", "broker.conf", "nameserver.conf")} == {0o644}

    (etc / "admin-password").write_text("another password\n")
    (etc / "broker.conf").write_text((etc / "broker.conf").read_text() + "min-copies = 2\n")
    before = contents(etc)
    succeed("renew", "c")
    assert "broker.conf.new" in install("c/hosts/a", etc)
    assert changed(before, contents(etc)) == ["host.crt"]

    before = contents(etc)
    succeed("create", "other", "a")
    for share in ("other/hosts/a", "c/hosts/b"):
        assert "another cluster or host" in complaint("install", share, "--to", etc, "--readers", OWN_GROUP)
    assert "DIR/hosts" in complaint("install", "c", "--to", etc, "--readers", OWN_GROUP)
    assert "no group" in complaint("install", "c/hosts/a", "--to", etc, "--readers", "no-such-group")
    assert contents(etc) == before


BAD_HOSTS = [
    *[
        "",
        ".",
        "..",
        "../x",
        "a/b",
        "a b",
        "a\nb",
        "a,DNS:b",
        "$(touch x)",
        "x[$(touch x)]",
        "a;b",
        "*",
        "*.a.b",
    ],
    *["a..b", "a.", "a_b", "a-", "é", "x" * 64, "a." * 127 + "a", "a:9876", "http://a", "\x1b[2J"],
    *[
        "10.0.0",
        "10.0.0.256",
        "10.0.0.01",
        "10.0.0.1.",
        "0.0.0.0",
        "::",
        "1::2::3",
        "1:2:3:4::5:6:7:8",
        "[::1]",
    ],
]


@pytest.mark.parametrize("host", BAD_HOSTS, ids=range(len(BAD_HOSTS)))
def test_a_bad_host_is_refused_before_anything_is_written(tmp_path, host):
    assert "\x1b" not in complaint("create", "c", "one", "two", host)
    complaint("create", "c", "one", "--advertise", f"one={host}")
    complaint("create", "c", "one", "--name", f"{host}=two")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("", "the command is"),
        ("create", "needs a folder"),
        ("create c", "needs hosts"),
        ("create c a b", "odd number"),
        ("create c a b A", "listed twice"),
        ("create c a b c d e f g h i", "at most 7"),
        ("create c a --brokers a --nameservers a", "no other hosts"),
        ("create c a --brokers b,,c", "not a list"),
        ("create c a --name b=c", "not among the hosts"),
        ("create c a --name c", "HOST=VALUE"),
        ("create c a --port a=amqp:1", "kind of port"),
        ("create c a --port a=http:65536", "from 1 to 65535"),
        ("create c a --listen a=b", "needs an address"),
        ("create c a --group a/b", "name of a group"),
        ("create c 10.0.0.1 --address 10.0.0.9", "two brokers"),
        ("create c a b c --address 10.0.0.9", "--listen a=ADDRESS"),
        ("create c a b c --address mq", "needs an IP address"),
        ("create c a b c --address 10.0.0.9/24", "without a prefix length"),
        *(
            (f"create c a b c --address {a}", "can move")
            for a in ("127.0.0.9", "224.0.0.18", "::", "fe80::9")
        ),
        ("create c 10.0.0.1 10.0.0.2 10.0.0.3 --address 10.0.0.3", "belongs to 10.0.0.3"),
        ("create c fd00::1 fd00::2 c --address FD00:0::02", "belongs to fd00::2"),
        ("create c 10.0.0.1 10.0.0.2 c --address fd00::9", "both be IPv4"),
        ("create c 10.0.0.1 fd00::2 c --address 10.0.0.9", "both be IPv4"),
        ("create c a --days 0", "--days must be"),
        ("create c a --days", "needs a value"),
        ("create c a --to /x", "no option"),
        ("renew c", "not written by"),
    ],
)
def test_a_mistake_is_named(tmp_path, words, text):
    assert text in complaint(*words.split())
    assert not list(tmp_path.iterdir())
