"""What the build enforces, and what it installs for CMake."""

import subprocess

import pytest
from harness import BUILD, SOURCE, sanitizer_flags
from test_library import tool

PROJECT = """cmake_minimum_required(VERSION 3.20)
project(Shop C)
find_package(TandemQ 0.1 REQUIRED)
foreach(pair "send;client" "embedded;broker")
  list(POP_FRONT pair program library)
  add_executable(${program} ${EXAMPLES}/${program}.c)
  target_link_libraries(${program} TandemQ::${library})
endforeach()
"""


def build_examples(folder, prefix):
    """Into folder/build, against the libraries that are installed at `prefix`."""
    (folder / "CMakeLists.txt").write_text(PROJECT)
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLES={SOURCE / 'examples'}"]
    options += [f"-DCMAKE_C_FLAGS={flag}" for flag in sanitizer_flags()]
    tool("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *options)
    tool("cmake", "--build", folder / "build")


def test_find_package_gives_both_libraries_from_a_tree_that_has_moved(cluster):
    folder = cluster.folder
    for part in ("client", "broker/embed"):
        tool("cmake", "--install", BUILD / part, "--prefix", folder / "installed")
    (folder / "installed").rename(folder / "moved")
    build_examples(folder, folder / "moved")
    assert cluster.launch([folder / "build" / "embedded", folder / "data"], "example").succeed().lines == [
        b"hello"
    ]


@pytest.mark.parametrize(
    ("path", "header", "complaint"),
    [
        ("broker/protocols/stomp/a.c", "broker/session/client.h", None),
        ("broker/protocols/stomp/a.c", "broker/core/core.h", "may not include"),
        ("broker/protocols/a.c", "broker/core/queue/queue.h", "may not include"),
        ("broker/protocols/stomp/a.c", "common/conn.h", "may not include"),
        ("broker/protocols/stomp/a.c", "broker/session/internal.h", "is internal"),
        ("broker/session/a.h", "broker/core/core.h", "because protocols include it"),
        ("broker/admin/a.c", "broker/core/queue/internal.h", "is internal"),
        ("broker/core/queue/queue.h", "broker/core/queue/internal.h", "is internal"),
        ("broker/core/dispatch/a.c", "broker/core/queue/internal.h", None),
        ("broker/core/queue/a.c", "broker/core/dispatch/internal.h", "may not include"),
        ("broker/core/routing/a.c", "broker/core/core.h", "may not include"),
        ("broker/protocols/stomp/a.c", "broker/protocols/amqp/fields.h", "may not include"),
        ("broker/core/a.h", "common/loop.h", "may not include"),
        ("replication/a.c", "broker/core/core.h", "may not include"),
        ("broker/protocols/mqtt/a.c", "common/bytes.h", "has no row"),
    ],
)
def test_a_folder_includes_only_what_it_may(tmp_path, path, header, complaint):
    expect_of_layers(tmp_path, path, f'#include "{header}"', complaint)


@pytest.mark.parametrize(
    ("path", "line", "complaint"),
    [
        ("broker/protocols/amqp/a.c", "core_fence(core);", "commit gate"),
        ("broker/bridge/a.c", "barrier = core_barrier(core);", "commit gate"),
        ("broker/session/a.c", "barrier = core_barrier(core);", None),
        ("broker/core/routing/a.c", 'strcmp(name, "amq.topic")', "a protocol's habit"),
        ("broker/core/routing/a.c", '#define DELAY "x-delay"', "a protocol's habit"),
    ],
)
def test_safety_stays_in_the_session_and_protocols_stay_out_of_the_core(tmp_path, path, line, complaint):
    expect_of_layers(tmp_path, path, line, complaint)


def expect_of_layers(tmp_path, path, line, complaint):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(line + "\n")
    command = ["cmake", f"-DSOURCE={tmp_path}", "-P", SOURCE / "cmake" / "layers.cmake"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode != 0) == (complaint is not None)
    assert (complaint or "") in " ".join(result.stderr.split())
