"""Stand-ins for fresh machines: a network namespace each, and private layers over /etc, /usr and /var."""

import re
import shlex
import shutil
import subprocess

import pages
from harness import BUILD, wait_until

PACKAGE_FOLDER = BUILD.parents[1]

# There is neither sshd nor systemd. Machine.run starts what is enabled, as its unit says.
STAND_INS = """
scp() { local to=${3#root@}; cp -rp "$2" "../${to%%:*}/${to#*:}"; }
systemctl() { [[ "$1 $2" == 'enable --now' ]] && echo "$3" >>enabled; }
"""

LAYERS = """
mkdir .layers
mount -t tmpfs tmpfs .layers
for folder in etc usr var; do
    mkdir -p .layers/$folder/{upper,work}
    layer=$PWD/.layers/$folder
    mount -t overlay overlay -o lowerdir=/$folder,upperdir=$layer/upper,workdir=$layer/work /$folder
done
mount -t tmpfs tmpfs /run
echo ready
exec sleep infinity
"""


class Machine:
    def __init__(self, cluster, network):
        self.cluster = cluster
        self.network = network.add_host()
        self.host = self.network.host
        self.home = cluster.folder / self.host
        self.home.mkdir()
        self.services = {}
        for package in PACKAGE_FOLDER.glob("tandemq_*.deb"):
            shutil.copy(package, self.home)
        script = f"cd {shlex.quote(str(self.home))}\n{LAYERS}"
        holder = cluster.launch(
            [*self.network.prefix, "unshare", "--mount", "bash", "-ec", script], "machine"
        )
        holder.wait_for_lines(1)
        self.prefix = [*self.network.prefix, "--mount", f"--target={holder.popen.pid}", "--wd"]

    def run(self, script):
        output = pages.run(
            *self.prefix,
            "bash",
            "-ec",
            STAND_INS + script,
            env={"PATH": "/usr/sbin:/usr/bin"},
            stdin=subprocess.DEVNULL,
        )
        enabled = self.home / "enabled"
        for name in enabled.read_text().split() if enabled.exists() else []:
            if name not in self.services:
                self.start(name)
        return output

    def start(self, name):
        unit = dict(
            re.findall(
                r"^(\w+)=(.*)$",
                pages.run(*self.prefix, "cat", f"/lib/systemd/system/{name}.service"),
                re.MULTILINE,
            )
        )
        if "User" in unit:
            self._start_server(name, unit)
        else:
            pages.run(*self.prefix, "mkdir", "-p", f"/run/{unit['RuntimeDirectory']}")
            command = [*self.prefix, *unit["ExecStart"].split(), "--log-console", "--no-syslog"]
            self.services[name] = self.cluster.launch(command, name)
            self.services[name].wait_for_log("Startup complete")

    def has_address(self, address):
        return bool(pages.run(*self.network.prefix, "ip", "-oneline", "address", "show", "to", address))

    def _start_server(self, name, unit):
        user = unit["User"]
        pages.run(
            *self.prefix,
            "install",
            "-d",
            "-o",
            user,
            "-m",
            unit["StateDirectoryMode"],
            f"/var/lib/{unit['StateDirectory']}",
        )
        as_user = [
            "setpriv",
            "--reuid",
            user,
            "--regid",
            user,
            "--init-groups",
            "--pdeathsig",
            "KILL",
            "env",
            "-C",
            "/",
        ]
        process = self.services[name] = self.cluster.launch(
            [*self.prefix, *as_user, *unit["ExecStart"].split()], name
        )
        wait_until(lambda: " host = " in process.log or not process.running, f"{name} to be ready")
        assert process.running, process.log
