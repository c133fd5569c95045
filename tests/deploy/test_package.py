"""The unpacked .deb. The harness starts its programs."""

import subprocess

import pytest
from harness import BUILD, SOURCE, Cluster, binary, numbered
from test_build import build_examples

ROOT = BUILD.parent
SERVERS = ["broker", "nameserver"]


def tool(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def test_its_programs_make_a_cluster_that_fails_over(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.start_pair().send(numbered(100))
        cluster.fail_over()
        cluster.expect_exactly(numbered(100))


def test_programs_build_against_its_libraries_with_cmake_and_pkg_config(tmp_path):
    build_examples(tmp_path, BUILD)
    [description] = BUILD.rglob("tandemq.pc")
    flags = tool("pkg-config", "--cflags", "--libs", description).split()
    flags.append(f"-Wl,-rpath,{description.parents[1]}")
    tool("cc", SOURCE / "examples" / "send.c", "-o", tmp_path / "send", *flags)
    with Cluster(tmp_path) as cluster:
        nameserver = cluster.start_pair(nameservers=1).nameservers[0]
        for program in (tmp_path / "send", tmp_path / "build" / "send"):
            tool(program, nameserver.host, "1")
        cluster.expect_exactly([b"order 0"] * 2, queue="orders")


def test_it_names_its_libraries_and_keeps_edited_configuration():
    assert "librocksdb" in (ROOT / "DEBIAN" / "control").read_text()
    kept = (ROOT / "DEBIAN" / "conffiles").read_text().split()
    assert kept == sorted(f"/{path.relative_to(ROOT)}" for path in (ROOT / "etc").rglob("*.conf"))


@pytest.mark.parametrize("server", SERVERS)
def test_a_configuration_is_valid_as_it_is_and_with_its_example(server, tmp_path):
    text = (ROOT / "etc" / "tandemq" / f"{server}.conf").read_text()
    example = "\n".join(line.removeprefix("# ") for line in text.splitlines() if " = " in line)
    for variant in (text, example):
        (tmp_path / "conf").write_text(variant)
        tool(binary(f"tandemq-{server}"), "--config", tmp_path / "conf", "--check-config")


@pytest.mark.parametrize("server", SERVERS)
def test_systemd_accepts_a_unit_and_finds_it_confined(server, tmp_path):
    name = f"tandemq-{server}.service"
    text = (ROOT / "lib" / "systemd" / "system" / name).read_text()
    (tmp_path / name).write_text(text.replace("=/usr/", f"={BUILD}/"))
    tool("systemd-analyze", "verify", tmp_path / name)
    tool("systemd-analyze", "security", "--offline=true", "--threshold=20", tmp_path / name)


def test_systemd_accepts_the_unit_for_keepalived():
    tool("systemd-analyze", "verify", ROOT / "lib" / "systemd" / "system" / "tandemq-keepalived.service")
    assert "Suggests: keepalived" in (ROOT / "DEBIAN" / "control").read_text()


def test_manual_pages_list_the_commands_and_options():
    pages = BUILD / "share" / "man"
    assert "switchover" in (pages / "man1" / "tandemq.1").read_text()
    assert r"min\-copies" in (pages / "man8" / "tandemq-broker.8").read_text()
    assert r"default\-group" in (pages / "man8" / "tandemq-nameserver.8").read_text()
    assert "restore" in (pages / "man8" / "tandemq-data.8").read_text()
    assert "renew" in (pages / "man8" / "tandemq-setup.8").read_text()


def test_installing_it_makes_the_user_of_the_units(tmp_path):
    (tmp_path / "getent").write_text("#!/bin/sh\nexit 2\n")
    (tmp_path / "groupadd").write_text("#!/bin/sh\n")
    (tmp_path / "useradd").write_text('#!/bin/sh\necho "$@"\n')
    for stand_in in tmp_path.iterdir():
        stand_in.chmod(0o755)
    words = tool("env", f"PATH={tmp_path}", ROOT / "DEBIAN" / "postinst", "configure").split()
    assert (words[0], words[-1]) == ("--system", "tandemq")
    for server in SERVERS:
        assert "User=tandemq\n" in (ROOT / "lib/systemd/system" / f"tandemq-{server}.service").read_text()


@pytest.mark.parametrize(("line", "words"), [("st", "status streams"), ("receive --dur", "--durable")])
def test_completion(line, words):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _tandemq "$1" "${@: -1}"; echo "${COMPREPLY[@]}" """
    completion = BUILD / "share" / "bash-completion" / "completions" / "tandemq"
    assert tool("bash", "-c", script, "bash", completion, binary("tandemq"), *line.split()) == words + "\n"
