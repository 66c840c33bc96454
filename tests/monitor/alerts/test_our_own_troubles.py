"""A disk that is full or read-only, and a team's broken file, stop no watching and no alert."""

import json
import os
import resource
import shutil
import subprocess
import sys

import pytest

from bestbefore import StoreError, open_store
from bestbefore.runtime import side_files
from bestbefore.runtime.side_files import SideFile
from tests.support import put
from tests.support.servers import Server, eventually, program


@pytest.fixture
def heard(publisher):
    publisher.routes = {"/data": [1], "/hook": "ok"}

    def heard():
        bodies = [json.loads(r.body) for r in publisher.requests if r.path == "/hook"]
        return [(body["type"], body["title"], body["incident"]) for body in bodies]

    return heard


@pytest.fixture
def top(publisher):
    return f'alerts = [{{ url = "{publisher.url.replace("http", "json")}/hook" }}]\n'


def command(*arguments, before=(), **options):
    line = [*before, sys.executable, "-B", "-m", "bestbefore", *arguments]
    return subprocess.run(line, capture_output=True, text=True, **options)


def no_room():
    """No file of this process can grow, wherever it is."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def test_a_full_disk_is_one_alert_and_the_copy_is_still_read(configure, publisher, top, heard, cli):
    configure(f'{top}seeds.it.json = "{publisher.url}/data"')
    cli("run", "--due")
    assert json.loads(command("get", "it", preexec_fn=no_room).stdout) == [1]
    assert "OK" in command("status", preexec_fn=no_room).stdout
    assert [command("run", "--due", preexec_fn=no_room).returncode for _ in "ab"] == [3, 3]
    ((_, title, key),) = heard()
    assert title == "The store is down"
    assert [cli("run", "--due").code for _ in "ab"] == [0, 0]
    assert heard()[1:] == [("success", "The store has recovered", key)]


@pytest.mark.parametrize("was_killed", [False, True], ids=["closed", "with a WAL"])
def test_a_store_that_can_only_be_read(was_killed, configure, tmp_path):
    configure("[seeds.it]")
    (folder := tmp_path / "mounted").mkdir()
    with open_store("sqlite:///live.db") as store:
        put(store, {"seed:it": [1]})
        if not was_killed:
            store.close()
        for name in ("live.db", "live.db-wal")[: 1 + was_killed]:
            os.chmod(shutil.copy(name, folder), 0o444)
    folder.chmod(0o555)
    as_a_user = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    found = command("get", "it", "--store", "sqlite:///mounted/live.db", before=as_a_user)
    assert json.loads(found.stdout) == [1]
    assert len(list(folder.iterdir())) == 1 + was_killed


def test_a_side_file_goes_where_it_can(tmp_path, monkeypatch):
    (tmp_path / "etc").write_text("no folder, so nothing can be written in it")
    config = tmp_path / "etc" / "bestbefore.toml"
    assert SideFile(config, "note").write(b"in the user's folder")
    assert SideFile(config, "note").read() == b"in the user's folder"
    assert SideFile(tmp_path / "bestbefore.toml", "note").read() is None
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "state"))
    SideFile(config, "note").write(b"where systemd says")
    assert [file.read_bytes() for file in (tmp_path / "state").iterdir()] == [b"where systemd says"]
    SideFile(config, "note").delete(instead=b"")
    assert SideFile(config, "note").read() is None


def test_another_user_s_folder_in_memory_is_not_believed(tmp_path, monkeypatch):
    (blocked := tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(blocked))
    monkeypatch.setattr(side_files, "MEMORY_FOLDER", tmp_path)
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    assert not SideFile(blocked / "bestbefore.toml", "note").write(b"{}")


def test_a_reading_without_locks_is_void_if_anyone_wrote(tmp_path):
    with open_store(url := f"sqlite:///{tmp_path}/a.db") as store:
        put(store, {"key": [1]})
    reading = store.backend._read_without_writing()
    with open_store(url) as writer, pytest.raises(StoreError, match="changed"), reading:
        put(writer, {"key": [2]})


@pytest.fixture
def teams(configure, publisher, heard, top, tmp_path):
    """Team b's seed depends on team a's, which is in trouble. Returns team a's file."""
    source = f'json = "{publisher.url}/data"'
    configure(f'damping = "1s"\ninclude = ["a.toml", "b.toml"]\n{top}')
    (tmp_path / "b.toml").write_text(f'[seeds.b]\n{source}\ndepends_on = ["a"]')
    (tmp_path / "a.toml").write_text(f"[seeds.a]\n{source}\nmin_records = 5")
    return tmp_path / "a.toml"


@pytest.mark.parametrize("broken", ["[seeds.a]\nevry = 1", "[seeds.a", ""])
def test_one_team_s_file_stops_no_other_under_cron(broken, teams, cli, heard):
    def calls_until(alerts):
        codes = set()
        eventually(lambda: codes.add(cli("run", "--due").code) or len(heard()) >= alerts)
        return codes

    assert calls_until(1) == {0}
    good = teams.read_text()
    teams.write_text(broken)
    assert calls_until(2) == {2}
    assert cli("status").code == 2
    teams.write_text(good)
    assert calls_until(3) == {0}
    stale, mistake, mended = heard()
    assert stale[1].startswith("a is COVERAGE_PARTIAL")
    assert mistake[:2] == ("failure", "a.toml has a mistake, so its seeds are not watched")
    assert mended == ("success", "a.toml is read again", mistake[2])


def test_a_mended_file_opens_no_second_incident(teams, cli, heard, top, configure):
    configure('damping = "1s"\ninclude = ["a.toml", "b.toml"]')
    for name in "ab":
        file = teams.with_name(f"{name}.toml")
        file.write_text(top.replace(" }]", f', seeds = ["{name}"] }}]') + file.read_text())
    good = teams.read_text()
    for text, alerts in ((good, 2), ("[seeds.a", 3), (good, 4)):
        teams.write_text(text)
        eventually(lambda alerts=alerts: cli("run", "--due") and len(heard()) >= alerts)
    cli("run", "--due")
    assert [title[:4] for _, title, _ in heard()].count("a is") == 2  # one is about b's input
    assert len(heard()) == 4


def test_the_other_teams_seeds_run_and_the_heartbeat_stops(teams, cli, publisher):
    main = teams.with_name("bestbefore.toml")
    main.write_text(f'heartbeat = "{publisher.url}/ping"\n{main.read_text()}')
    teams.write_text("[seeds.a")
    code, out, err = cli("run", "--due")
    assert (code, out.split()[-4:-2], "a.toml" in err) == (2, ["b", "published"], True)
    assert [request.path for request in publisher.requests] == ["/data"]


def test_a_server_keeps_the_seeds_of_a_file_that_is_emptied(teams, live, tmp_path):
    state = live((tmp_path / "bestbefore.toml").read_text())
    teams.write_text("")
    state.reload(), state.reload()
    assert [seed.name for seed in state.config.seeds] == ["a", "b"]
    assert "is empty" in str(state.troubles)


def test_a_server_that_starts_without_a_team_s_seeds_is_not_ok(teams, cli):
    teams.write_text("[seeds.a")
    with Server() as server:
        eventually(lambda: server.get("/api/health?keys=b").json()["overall"] == "ok")
        report = server.get("/api/health").json()
        assert (report["overall"], report["unreadFiles"]) == ("critical", ["a.toml"])
        assert "No seed of a.toml is watched" in server.get("/").text
        assert cli("check", "--url", server.url).code == 1
        assert "bestbefore_unread_files 1" in server.get("/metrics").text
    assert [cli(*command).code for command in (["get", "b"], ["mute", "b", "1h"])] == [0, 0]
