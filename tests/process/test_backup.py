"""Taking and restoring backups, and verifying them and data folders."""

import os
import pty
import re
import shutil
import subprocess

import harness
import pytest
from harness import binary, numbered, wait_until

BLOCK = 4096
LINES = [line.ljust(1000, b".") for line in numbered(3000)]


def data_tool(cluster, *words, **options):
    return cluster.launch([binary("tandemq"), *words], "data", **options)


def back_up(cluster):
    path = cluster.folder / "saved"
    cluster.run("backup", path).succeed()
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def store_id(cluster, folder):
    return re.search(rb"store id +(\w+)", data_tool(cluster, "verify", folder).succeed().output)[1]


@pytest.fixture
def backup(cluster, lone):
    """A backup of LINES. The broker is stopped."""
    cluster.send(LINES)
    path = back_up(cluster)
    lone.stop()
    return path


def test_a_backup_taken_under_load_restores_whole(cluster):
    cluster.start_pair("--memory-limit", "4MiB", "--segment-size", "1MiB")
    cluster.send(LINES, queue="backlog")
    numbers = cluster.launch(["seq", "1000000000"], "numbers", stdout=subprocess.PIPE)
    with numbers.popen.stdout as lines:
        sender = cluster.spawn("send", "queue:kept,taken", "--transaction", "50", stdin=lines)
        receiver = cluster.spawn("receive", "queue:taken")
        receiver.wait_for_lines(20000)
        confirmed = len(receiver.lines)
        backup = cluster.run("backup", "-").succeed().output_path
        receiver.wait_for_lines(len(receiver.lines) + 1000)
        for process in (numbers, sender, receiver):
            process.kill()
    with harness.Cluster(cluster.folder / "restored") as other:
        other.folder.mkdir()
        data_tool(cluster, "restore", backup, "--data", other.folder / "lone").succeed()
        other.start_lone()
        other.expect_exactly(LINES, queue="backlog")
        kept, taken = (other.browse(queue=queue) for queue in ("kept", "taken"))
    assert (len(kept) >= confirmed, len(kept) % 50) == (True, 0)
    assert kept == [b"%d" % number for number in range(1, len(kept) + 1)]
    assert taken == kept[len(kept) - len(taken) :]


def test_a_backup_that_a_failover_cuts_short_fails_and_frees_the_way_for_the_next(pair):
    pair.send([b"x" * 100000] * 600)
    stuck = pair.spawn("backup", "-", stdout=subprocess.PIPE)
    stuck.popen.stdout.read(1)
    assert "another backup" in pair.run("backup", "-").complaint()
    master, _ = pair.wait_for_pair()
    pair.run("switchover").succeed()
    stuck.popen.stdout.read()
    stuck.popen.stdout.close()
    assert master.host in stuck.complaint()
    assert re.search(rb"messages +600,", data_tool(pair, "verify", back_up(pair)).succeed().output)

    stuck = pair.spawn("backup", "-", stdout=subprocess.PIPE)
    stuck.popen.stdout.read(1)
    pair.wait_for_pair()[0].stop()
    stuck.kill()
    stuck.popen.stdout.close()


def test_a_restored_folder_runs_alone_under_a_new_store_id(cluster, lone, backup):
    old_id = store_id(cluster, lone.data)
    assert re.search(rb"messages +3000,", data_tool(cluster, "verify", backup).succeed().output)
    lone.wipe()
    with backup.open("rb") as stdin:
        data_tool(cluster, "restore", "-", "--data", lone.data, stdin=stdin).succeed()
    assert store_id(cluster, lone.data) != old_id
    lone.start()
    cluster.expect_exactly(LINES)


def test_a_group_is_founded_anew_once_the_name_servers_forget_the_old_record(pair):
    cluster = pair
    cluster.send(LINES)
    first, second = cluster.fail_over()
    backup = back_up(cluster)
    second.stop()
    first.stop()
    for broker in (first, second):
        broker.wipe()
    data_tool(cluster, "restore", backup, "--data", first.data).succeed()
    cluster.wait_for_broker(first.start(), state="foreign")

    first.stop()
    for nameserver in cluster.nameservers:
        nameserver.stop()
        (nameserver.data / "g.record").unlink()
    for nameserver in cluster.nameservers:
        nameserver.start()
    first.start()
    assert cluster.wait_for_master() is first
    second.start()
    assert cluster.fail_over() == (second, first)
    cluster.expect_exactly(LINES)


def test_a_restored_folder_founds_another_group_beside_the_old_one(pair):
    master, slave = pair.wait_for_pair()
    pair.send(LINES)
    backup = back_up(pair)
    master.stop()
    copy = pair.add_broker("copy", group="h")
    data_tool(pair, "restore", backup, "--data", copy.data).succeed()
    copy.start()
    assert (pair.wait_for_master(name="g"), pair.wait_for_master(name="h")) == (slave, copy)
    assert pair.receive(len(LINES), "--group", "h") == LINES


def test_a_folder_that_is_in_use_or_not_empty_is_refused_untouched(cluster, lone, backup, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "data-1").write_text("mine")
    for folder in (lone.data, tmp_path / "other"):
        before = contents(folder)
        assert "not empty" in data_tool(cluster, "restore", backup, "--data", folder).complaint()
        assert contents(folder) == before
    assert "not a broker's" in data_tool(cluster, "verify", tmp_path / "other").complaint()
    lone.start()
    cluster.wait_for_master()
    assert "another process" in data_tool(cluster, "restore", backup, "--data", lone.data).complaint()
    assert "another process" in data_tool(cluster, "verify", lone.data).complaint()
    cluster.expect_exactly(LINES)


@pytest.mark.parametrize("ending", ["cut", "altered", "killed"])
def test_a_restore_that_ends_early_leaves_nothing_to_open_and_can_be_repeated(cluster, lone, backup, ending):
    lone.wipe()
    whole = backup.read_bytes()
    restore = data_tool(cluster, "restore", "-", "--data", lone.data)
    restore.write(whole[:-100])
    wait_until((lone.data / "data-1").exists, "the restore to begin")
    assert "another process" in data_tool(cluster, "restore", backup, "--data", lone.data).complaint()
    if ending == "killed":
        restore.kill()
    else:
        restore.write(bytes(100) if ending == "altered" else b"")
        assert {"cut": "cut short", "altered": "fail their checksum"}[ending] in restore.complaint()
    assert "a-restore-is-unfinished" in lone.start().process.complaint()

    data_tool(cluster, "restore", backup, "--data", lone.data).succeed()
    lone.start()
    cluster.expect_exactly(LINES)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_root_restores_as_the_owner_of_the_folder(cluster, backup, tmp_path, monkeypatch):
    (tmp_path / "theirs").mkdir()
    os.chown(tmp_path / "theirs", 4242, 4243)
    monkeypatch.chdir(tmp_path / "theirs")
    data_tool(cluster, "restore", backup, "--data", ".").succeed()
    assert {(p.stat().st_uid, p.stat().st_gid) for p in (tmp_path / "theirs").rglob("*")} == {(4242, 4243)}


@pytest.mark.parametrize(
    ("words", "code", "complaint"),
    [
        ("", 2, "restore or verify"),
        ("restore note", 2, "--data"),
        ("verify note --data new", 2, "no options"),
        ("verify absent", 1, "No such file"),
        ("restore note --data new", 1, "not a TandemQ backup"),
        ("restore . --data new", 1, "Is a directory"),
    ],
)
def test_bad_input_makes_no_folder(cluster, tmp_path, monkeypatch, words, code, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note").write_text("this is not what it should be")
    process = cluster.launch([binary("tandemq-data"), *words.split()], "data")
    assert complaint in process.complaint()
    assert (process.code, (tmp_path / "new").exists()) == (code, False)


def flip(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def test_verify_changes_nothing_and_tells_a_torn_tail_from_damage(cluster, lone):
    cluster.send(LINES)
    lone.kill()
    before = contents(lone.data)
    assert re.search(rb"messages +3000,", data_tool(cluster, "verify", lone.data).succeed().output)
    assert contents(lone.data) == before

    segment = max(lone.data.rglob("*.segment"))
    image = segment.read_bytes()
    salt = image[BLOCK : BLOCK + 8]
    last_stripe = max(at for at in range(BLOCK, len(image), BLOCK) if image.startswith(salt, at))
    flip(segment, last_stripe + 20)
    data_tool(cluster, "verify", lone.data).succeed()
    flip(segment, BLOCK + 40)
    damaged = data_tool(cluster, "verify", lone.data)
    assert f"is damaged at byte {BLOCK}" in damaged.complaint()
    assert damaged.code == 1


@pytest.mark.parametrize(("pattern", "place"), [("*.sst", r"\d+\.sst"), ("identity", "identity")])
def test_verify_names_a_damaged_file(cluster, lone, backup, pattern, place):
    path = max(lone.data.rglob(pattern), key=lambda path: path.stat().st_size)
    for offset in (20, path.stat().st_size // 2 + 20):
        flip(path, offset)
    assert re.search(place, data_tool(cluster, "verify", lone.data).complaint())


def test_verify_finds_a_missing_journal(cluster, lone, backup):
    shutil.rmtree(lone.data / "data-1" / "journal")
    assert "is damaged: journal" in data_tool(cluster, "verify", lone.data).complaint()


def test_progress_is_shown_only_on_a_terminal(cluster, lone, backup, tmp_path):
    assert data_tool(cluster, "verify", lone.data).succeed().log == ""
    screen, terminal = pty.openpty()
    for words in (["verify", lone.data], ["restore", backup, "--data", tmp_path / "new"]):
        subprocess.run([binary("tandemq-data"), *words], stderr=terminal, check=True, timeout=60)
        assert re.search(rb"(checking the checkpoint|restoring): \d+ .*MiB", os.read(screen, BLOCK))
    os.close(screen)
    os.close(terminal)
