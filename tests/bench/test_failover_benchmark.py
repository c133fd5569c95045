"""The failover benchmark: that it counts rightly, and that it runs against TandemQ."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import system
from bench.gaps import probe, table
from bench.gaps.ledger import History

FAILOVER = Path(__file__).with_name("failover")


def failover(*flags):
    command = [sys.executable, FAILOVER, *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def history(arrival):
    """Ten sends a second for 30 s, each of which returns at once. `arrival` gives its time, or None."""
    made = History()
    for number in range(300):
        made.add("sent", number / 10, number)
        if (time := arrival(number / 10)) is not None:
            made.add("received", time, number)
    return made


def test_sends_that_return_and_never_arrive_are_a_gap_and_a_loss():
    figures = history(lambda sent: None if 5 < sent < 8 else sent).figures(5, None, 29)
    assert table.cell([figures]) == "3.00 (29 lost)"
    assert table.cell([figures], limit=3) == "**3.00** (29 lost)"


def test_sends_that_a_woken_master_hands_over_are_late_and_not_lost():
    figures = history(lambda sent: 20.01 if 5 < sent < 7 else sent).figures(5, 20, 29)
    assert table.cell([figures]) == "2.00 (19 late)"


def test_a_gap_that_only_the_healing_ends_is_marked():
    figures = history(lambda sent: 20.1 if 5 < sent < 20.1 else sent).figures(5, 20, 29)
    assert table.cell([figures]) == "15 †"


def test_a_consumer_that_never_resumes_has_an_open_gap_and_no_known_loss():
    figures = history(lambda sent: sent if sent <= 5 else None).figures(5, None, 29)
    assert table.cell([figures]) == "over 24"


def test_a_repeat_is_counted_and_does_not_end_a_gap():
    made = history(lambda sent: 8 if 5 < sent < 8 else sent)
    made.add("received", 6, 50)
    made.add("error", 5.5, "reset")
    assert table.cell([made.figures(5, None, 29)]) == "3.00 (1 error, 1 duplicate)"


@pytest.mark.parametrize(
    ("deliveries", "copies"),
    [
        ([("a", "false"), ("b", "true")], 1),
        ([("b", "true"), ("a", "false")], 1),
        ([("a", "false"), ("b", "false")], 2),
        ([("b", "true"), ("b", "false")], 2),
    ],
)
def test_the_probe_tells_a_second_copy_from_a_repeat_to_itself(deliveries, copies, capsys):
    arrivals = probe.Arrivals(marks_repeats=True)
    for host, mark in deliveries:
        arrivals.note(host, {"subscription": "q", "message-id": "1", "redelivered": mark}, b"7")
    assert capsys.readouterr().out.count("received") == copies


def test_a_file_without_results_is_one_line(tmp_path):
    done = failover("--table", tmp_path / "missing.json")
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "has no results" in done.stderr


@pytest.mark.root
@pytest.mark.xdist_group("bench")
def test_clients_ride_a_kill_at_the_floating_address_and_the_saved_results_give_the_same_table(tmp_path):
    if obstacle := system.obstacle():
        pytest.skip(obstacle)
    results = tmp_path / "results.json"
    done = failover("--systems", "tandemq", "--faults", "kill", "--clients", "jms", "pika", "--json", results)
    assert done.returncode == 0, done.stderr
    [trial] = json.loads(results.read_text())["trials"]
    assert trial["clients"].keys() == {"jms", "pika"}
    assert all(side["resumed"] for client in trial["clients"].values() for side in client.values())
    assert trial["clients"]["jms"]["producer"]["lost"] == 0
    assert trial["clients"]["pika"]["consumer"]["errors"] > 0
    assert failover("--table", results).stdout == done.stdout
