"""Makes each JUnit method a pytest test. One JVM runs them all, against one pair of brokers.

The JVM's side is Runner.java. They exchange lines:

    to the JVM      run CLASS.METHOD | answer TEXT
    from the JVM    passed|failed|skipped CLASS.METHOD TEXT | ask REQUEST
"""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import pytest
from jms.jvm import CLIENT_JARS, JUNIT_JARS, Program

SOURCES = Path(__file__).with_name("src")
DEBIAN_SUITE = Program("jms", (SOURCES,), CLIENT_JARS + JUNIT_JARS)
METHOD = re.compile(r"@Test\b.*?public void (\w+)\(", re.DOTALL)
PATIENCE = 3 * harness.PATIENCE  # the JVM's own limit for a test comes first
LOG_TAIL = 2000


def cases(*folders):
    """Each CLASS.METHOD, those that run alone last."""
    paths = sorted(path for folder in folders for path in folder.rglob("*Test.java"))
    names = [f"{path.stem}.{method}" for path in paths for method in METHOD.findall(path.read_text())]
    return sorted(names, key=runs_alone)


def runs_alone(case):
    """These kill brokers, or measure them. All others share the pair at the same time."""
    return re.search(r"(Failover|Scenario)Test\.", case) is not None


class Runner:
    def __init__(self, cluster, pair, program):
        self._cluster = cluster
        self._pair = pair
        self._process = cluster.launch(program.command("tandemq.Runner", **pair.properties), "junit")
        self._lines_read = 0
        self._started = set()
        self._results = {}

    def start(self, case):
        if case not in self._started:
            self._started.add(case)
            self._process.write(f"run {case}\n".encode())

    def check(self, case):
        """Ends the calling test as the Java one has ended."""
        if runs_alone(case):
            self._wait_for(self._started)
            self._pair.restore()
        self.start(case)
        self._wait_for({case})
        verdict, text = self._results[case]
        if verdict == "skipped":
            pytest.skip(text)
        if verdict != "passed":
            servers = [process for process in self._cluster.processes if not process.killed and process.log]
            logs = [f"---- {process.log_path}\n{process.log[-LOG_TAIL:]}" for process in servers[-2:]]
            pytest.fail("\n".join([text.replace("\\n", "\n"), *logs]), pytrace=False)

    def _wait_for(self, wanted):
        while missing := wanted - self._results.keys():
            harness.wait_until(self._take_lines, f"the end of {sorted(missing)}", PATIENCE)

    def _take_lines(self):
        assert self._process.running, f"the JVM exited {self._process.code}: {self._process.log}"
        lines = self._process.lines[self._lines_read :]
        for line in lines:
            self._lines_read += 1
            kind, subject, text = line.decode().split(" ", 2)
            if kind == "ask":
                self._answer(subject)
            else:
                self._results[subject] = kind, text
        return lines

    def _answer(self, request):
        answer = "error"
        try:
            answer = getattr(self._pair, request)()
        finally:
            self._process.write(f"answer {answer}\n".encode())


def serve(request, folder, pair_class, program):
    """The body of a module's fixture. Its tests have the parameter `case`, and one xdist_group."""
    with harness.Cluster(folder) as cluster, ThreadPoolExecutor() as background:
        compiling = background.submit(lambda: program.classes)
        pair = pair_class(cluster)
        compiling.result()
        runner = Runner(cluster, pair, program)
        # A worker of pytest-xdist can tell which tests will be its own only if they come as a group.
        is_whole = "PYTEST_XDIST_WORKER" not in os.environ or request.config.getoption("loadgroup", False)
        items = request.session.items if is_whole else []
        for item in items:
            if item.module is request.module and not runs_alone(item.callspec.params["case"]):
                runner.start(item.callspec.params["case"])
        yield runner
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
