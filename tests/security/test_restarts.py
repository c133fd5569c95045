"""The rolling upgrade of docs/deployment.md, on a secured cluster under load."""

import signal
import subprocess


def test_restarting_every_server_in_turn_under_load_loses_nothing(site, authority):
    cluster = site.use_tls(authority).cluster
    site.start_nameservers(count=2)
    master, slave = site.start_pair()
    cluster.client_flags[:4] = site.login_flags(
        site.add_user(master, "shop", read="queue:q", write="queue:q")
    )
    numbers = cluster.launch(["seq", "1000000000"], "numbers", stdout=subprocess.PIPE)
    with numbers.popen.stdout as lines:
        sender = cluster.spawn("send", "queue:q", stdin=lines)
        receiver = cluster.spawn("receive", "queue:q")
        for server in (*cluster.nameservers, slave, master):
            receiver.wait_for_more_output(unless=b"never")
            site.restart(server)
        receiver.wait_for_more_output(unless=b"never")
        numbers.kill()
        sender.succeed()
    cluster.send([b"the end"])
    while receiver.running and not receiver.output_ends_with(b"the end\n"):
        receiver.wait_for_more_output(unless=b"the end\n")
    receiver.signal(signal.SIGTERM)
    *got, last, _ = receiver.succeed().lines
    assert got == [b"%d" % number for number in range(1, len(got) + 1)]
    assert (b"%d" % (len(got) + 1)).startswith(last)  # seq may end in the middle of a line
