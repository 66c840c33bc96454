import json
import socket
import sys

import pytest

from bestbefore import ConfigError


@pytest.fixture
def script(declare):
    def seed(code, *arguments, more=""):
        return declare(f"command = {json.dumps([sys.executable, '-c', code, *arguments])}", more)

    return seed


def test_its_arguments_meet_no_shell(script, run):
    seed = script("import json, sys; print(json.dumps(sys.argv[1:]))", "$(id); *", "${WORD}")
    assert run(seed, env={"WORD": "a b"}).data == ["$(id); *", "a b"]


def test_a_failure_tells_its_last_words(script, run):
    assert run(script("print([1]); exit('no disk')")).error.endswith("exited with 1: no disk")


def test_it_is_killed_with_its_children_at_the_deadline(script, run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"socket.create_connection({listener.getsockname()})"
        code = f"import os, socket, time; s = {connect}; os.fork(); time.sleep(600)"
        assert "timed out" in run(script(code, more='timeout = "3s"')).error
        listener.settimeout(60)
        with listener.accept()[0] as connection:
            connection.settimeout(60)
            assert connection.recv(1) == b""  # both holders of the other end are gone


def test_a_text_is_no_command(declare, run):
    assert run(declare('command = ["no-such-program"]')).misconfigured
    with pytest.raises(ConfigError, match="no shell"):
        declare('command = "ls -l"')
