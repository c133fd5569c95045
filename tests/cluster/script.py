"""What the on-demand commands in this folder share. Import it before any module that needs the harness."""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
STARTED = time.monotonic()
sys.path += [str(SOURCE / "tests" / "process"), str(SOURCE / "tests")]
os.environ.setdefault("TANDEMQ_BUILD", str(SOURCE / "build"))
sys.stdout.reconfigure(line_buffering=True)


def fail(text):
    sys.exit(f"{Path(sys.argv[0]).name}: {text}")


def need_programs(*names):
    folder = Path(os.environ["TANDEMQ_BUILD"]) / "bin"
    if missing := [name for name in names if not (folder / name).exists()]:
        fail(f"{folder} lacks {', '.join(missing)}; tests/run builds them, or set TANDEMQ_BUILD")


def _interrupt(*_):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second signal must not cut the clean-up short
    raise KeyboardInterrupt


@contextlib.contextmanager
def scratch_folder():
    """A folder that is kept only after a failure. Any signal to stop unwinds the stack, as Ctrl-C does."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    parent = os.environ.get("TMPDIR", "/var/tmp")
    try:
        folder = Path(tempfile.mkdtemp(prefix="tandemq-", dir=parent))
    except OSError as error:
        fail(f"cannot make a folder in {parent}: {error.strerror}; set TMPDIR")
    try:
        yield folder
    except KeyboardInterrupt:
        shutil.rmtree(folder)
        fail("interrupted")
    except BaseException:
        print(f"Logs and data are kept in {folder}", file=sys.stderr)
        raise
    shutil.rmtree(folder)


def say(text):
    minutes, seconds = divmod(int(time.monotonic() - STARTED), 60)
    print(f"{minutes:2}:{seconds:02} {text}", file=sys.stderr)
