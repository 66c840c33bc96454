"""`exec`, `report`, `wait` and `job`."""

import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import pytest

from bestbefore import ConfigError, Project, Seed, StaleError, load_config
from bestbefore.errors import Unusable
from tests.support import Upstream, at, dated_seed, put
from tests.support.servers import TOKEN, Server, free_port

EXEC = [sys.executable, "-m", "bestbefore", "exec", "job", "--"]


@pytest.fixture
def last_run(configure):
    path = configure("[seeds.job]")
    return lambda: load_config(path).status().checks["job"].last_run


def wrapped(code, *arguments, **options):
    command = [*EXEC, sys.executable, "-c", code, *arguments]
    return subprocess.Popen(
        command, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True, **options
    )


def test_input_output_arguments_and_the_exit_code_pass_through(last_run):
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); print(sys.argv[1:])\n"
    code += "sys.stderr.write('x' * 300_000 + '\\n\\x1b[31mno disk'); exit(7)"
    process = wrapped(code, "--help", "-v", "--", "a b")
    out, err = process.communicate(b"\xff\0")
    assert (process.returncode, len(err)) == (7, 300_013)
    assert out == b"\xff\0['--help', '-v', '--', 'a b']\n"
    assert last_run().error.endswith("exited with 7: no disk")
    assert (wrapped("").wait(), last_run().outcome) == (0, "published")


@pytest.mark.parametrize(
    ("number", "handler", "code", "said"),
    [
        (signal.SIGTERM, "signal.SIG_DFL", 143, "was killed by SIGTERM"),
        (signal.SIGINT, "lambda *_: exit(3)", 3, "exited with 3"),
        (signal.SIGTERM, "lambda *_: exit(0)", 0, "was stopped by SIGTERM"),
        (signal.SIGHUP, "lambda *_: os.kill(os.getpid(), 9)", 137, "was killed by SIGKILL"),
    ],
)
def test_signals_pass_through_and_a_killed_job_has_failed(last_run, number, handler, code, said):
    script = f"import os, signal, time; signal.signal({number}, {handler})\n"
    # Python 3.15 may sleep through a signal that came just before the call.
    process = wrapped(script + "print(flush=True)\nfor _ in range(6000): time.sleep(0.1)")
    process.stdout.readline()
    process.send_signal(number)
    assert (process.wait(60), last_run().error.endswith(said)) == (code, True)


def test_ctrl_c_reaches_the_job_once(last_run):
    code = "import signal, time; got = []; signal.signal(2, lambda *_: got.append(time.sleep(0)))\n"
    code += "print('ready', flush=True)\nwhile not got: pass\ntime.sleep(0.5); exit(10 + len(got))"
    child, terminal = pty.fork()
    if child == 0:
        os.execv(EXEC[0], [*EXEC, sys.executable, "-c", code])
    os.read(terminal, 5)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 11
    os.close(terminal)


def test_a_process_that_the_job_leaves_behind_neither_holds_it_up_nor_dies(last_run):
    code = "import os, sys\nif not os.fork(): sys.stdin.read(); sys.stderr.write('late')"
    process = wrapped(code)
    assert process.wait(60) == 0
    assert process.communicate(b"")[1] == b"late"


@pytest.mark.parametrize(
    "printed",
    [
        "from-the-env-1",
        "in-an-address-2",
        "from-an-option-3",
        "password: Own-secret-4",
        "password = own-secret",
        "Password:ownsecret",
        "+ curl -u me:own-secret-9 x",
        "+ mysql -pown-secret-10",
        "in-a-dsn-11",
        "BEGIN from-a-key-of-many-lines from-its-second-line-too",
        "Authorization: Bearer own.secret.5",
        '{"api_key": "own-secret-6"}',
        "postgresql://me:own-secret-7@db/x",
        "https://example.org/?token=own-secret-8",
    ],
)
def test_no_secret_is_stored(last_run, tmp_path, cli, monkeypatch, printed):
    monkeypatch.setenv("API_TOKEN", "from-the-env-1")
    monkeypatch.setenv("DATABASE", "postgresql://me:in-an-address-2@db/x")
    monkeypatch.setenv("DSN", "host=db password=in-a-dsn-11")
    monkeypatch.setenv("PRIVATE_KEY", "BEGIN\nfrom-a-key-of-many-lines\nfrom-its-second-line-too")
    (tmp_path / "said").write_text(f"it failed\n{printed}")
    assert (
        cli(
            "exec",
            "job",
            "--",
            "sh",
            "-c",
            "cat said >&2; exit 1",
            "--password",
            "from-an-option-3",
        ).code
        == 1
    )
    assert "it failed" in last_run().error
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("bestbefore.db*"))
    assert not [
        piece
        for piece in (b"from-", b"in-a", b"ownsecret", b"wn-secret", b"own.secret")
        if piece in stored
    ]


@pytest.mark.parametrize(
    "how",
    [
        ["nobody"],
        ["job", "-c", "absent.toml"],
        ["job", "--store", "redis://127.0.0.1:{}"],
        ["job", "--url", "http://127.0.0.1:{}"],
    ],
)
def test_the_command_runs_though_no_report_can_be_made(last_run, cli, how):
    done = cli("exec", *(one.format(free_port()) for one in how), "--", "sh", "-c", "exit 5")
    assert (done.code, "was not reported" in done.err) == (5, True)


def test_a_program_that_is_not_there(last_run, cli):
    assert cli("exec", "job", "--", "no-such-program").code == 127
    assert "cannot be started" in last_run().error
    assert cli("exec", "job").code == 2


def test_i_ran_makes_no_content_fresh(configure, cli):
    configure('[seeds.job]\nmax_content_age = "2d"')
    assert cli("report", "job", "--records", "3", "--newest", "2020-01-01").code == 0
    assert cli("report", "job").code == 0
    check = load_config().status().checks["job"]
    assert check.status == "STALE_CONTENT"
    assert cli("wait", "job", "--timeout", "0s").code == 1


def test_all_four_ask_a_server(configure, cli, tmp_path, monkeypatch):
    (tmp_path / "it.csv").write_text("day,n\n2026-05-01,1\n")
    configure('[seeds.job]\n[seeds.it]\ntable = "it.csv"\ndate = "day"\nmax_content_age = "99y"')
    with Server(BESTBEFORE_TOKEN=TOKEN) as server:
        monkeypatch.chdir(tmp_path.parent)

        def ask(command, *arguments):
            return cli(command, "--url", server.url, *arguments)

        assert "export BESTBEFORE_TOKEN" in ask("report", "job").err
        monkeypatch.setenv("BESTBEFORE_TOKEN", TOKEN)
        assert ask("exec", "job", "--", "false").code == 1
        late = ask("wait", "it", "job", "--timeout", "0s")
        assert (late.code, "job is SEED_ERROR" in late.err) == (1, True)
        assert ask("report", "job").code == ask("wait", "it", "job", "--timeout", "1m").code == 0
        newer = [
            ask("wait", "it", "--timeout", "0s", "--newer-than", f"2026-05-0{n}") for n in (1, 2)
        ]
        assert [one.code for one in newer] == [0, 1]
        assert json.loads(ask("get", "it").out) == [{"day": "2026-05-01", "n": "1"}]
        assert ask("get", "it", "--file", "--version", "1").out == "day,n\n2026-05-01,1\n"
        refused = [
            ("get", "it", "--back", "1"),
            ("report", "it"),
            ("wait", "nobody"),
            ("report", "job", "--newest", "x"),
        ]
        assert [ask(*one).code for one in refused] == [1, 1, 2, 2]
    assert ask("wait", "it", "--timeout", "0s").code == 3


def test_wait_runs_what_is_due_until_it_is_new_enough(store, clock):
    answers = [["2026-05-03"], ["2026-05-01"], ["2020-01-01"]]

    def fetch(run):
        clock.advance(hours=1)
        return answers.pop() if answers[1:] else answers[0]

    project = Project([dated_seed(fetch), Seed("undated", fetch=Upstream([1]))], store, clock=clock)
    with pytest.raises(StaleError, match="news is STALE_CONTENT"):
        project.wait("news", timeout=0)
    assert project.wait("news", newer_than="2026-05-02", timeout="1m").data == ["2026-05-03"]
    with pytest.raises(StaleError, match="nothing from 2026-05-04T00:00:00Z or later"):
        project.wait("news", at("2026-05-04"), timeout=0.05)
    with pytest.raises(ConfigError, match="newer_than"):
        project.wait("undated", "2026-05-02")


def test_a_job_in_python(store, clock):
    seeds = [Seed("job", max_content_age="2d"), dated_seed(Upstream())]
    project = Project(seeds, store, clock=clock, env={"DB_PASSWORD": "hunter2-hunter2"})
    with project.job("job") as job:
        job.records, job.newest = 12, clock.now
    copy = project.wait("job", clock.now, timeout=0)
    assert (copy.data, copy.newest, copy.check.records) == (None, clock.now, 12)

    def fails():
        raise OSError("hunter2-hunter2 is wrong")

    async def fails_later():
        fails()

    def fails_in_the_end():
        yield 1
        fails()

    for function, finish in [(fails, bool), (fails_later, asyncio.run), (fails_in_the_end, list)]:
        project.report("job")
        with pytest.raises(OSError, match="hunter2"):
            finish(project.job("job")(function)())
        assert project.status().checks["job"].last_run.error == "OSError: ${DB_PASSWORD} is wrong"
    with pytest.raises(ConfigError, match="not a date"), project.job("job") as job:
        job.newest = "soon"
    assert "its report is wrong" in project.status().checks["job"].last_run.error
    with pytest.raises(Unusable, match="takes no reports"):
        project.job("news")


def test_a_store_that_is_down_fails_no_job(caplog):
    with Project([Seed("job")], f"redis://127.0.0.1:{free_port()}").job("job"):
        pass
    assert "could not be reported" in caplog.text


@pytest.mark.parametrize(
    ("code", "runs"), [("print('loaded')", 1), ("", 1), ("print(12)", 1), ("exit(1)", 2)]
)
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_command_that_may_have_loaded_data_is_not_retried(store, clock, code, runs, in_parts):
    command = [sys.executable, "-c", code]
    seed = Seed("it", command={"a": command} if in_parts else command, every="24h")
    project, results = Project([seed], store, clock=clock), []
    for _ in range(2):
        results += project.run_due().values()
        clock.advance(hours=1)
    assert (len(results), "bestbefore exec it --" in results[0].error) == (runs, runs == 1)
    clock.advance(days=1)
    assert project.run_due()


def test_what_the_command_reports_itself_stands(last_run, cli):
    report = [*EXEC[:3], "report", "job", "--records", "0"]
    assert cli("exec", "job", "--", *report).code == 0
    assert load_config().status().checks["job"].status == "EMPTY_DATA"
    assert cli("exec", "job", "--", "sh", "-c", '"$@"; exit 3', "sh", *report).code == 3
    assert "exited with 3" in last_run().error


def test_it_runs_what_cron_would(last_run, cli, tmp_path, monkeypatch):
    (tmp_path / "script").write_text("/bin/sleep 1 &\nexit $1")
    (tmp_path / "script").chmod(0o755)
    monkeypatch.setenv("PATH", "/nonexistent")
    assert [cli("exec", "job", "--", "./script", code).code for code in (4, 0)] == [4, 0]


def test_wait_runs_inputs_and_fetches_what_is_gone(store, clock):
    derived = Seed("copy", fetch=lambda run: run.input("it"), depends_on=["it"])
    project = Project([Seed("it", fetch=Upstream([1])), derived], store, clock=clock)
    assert project.wait("copy", timeout=0).data == [1]
    put(store, {"seed:it": None})
    assert project.wait("it", timeout=0).data == [1]


def test_calls_at_the_same_time_keep_their_figures_apart(store, clock):
    project, both = Project([Seed("job")], store, clock=clock), threading.Barrier(2)

    @(job := project.job("job"))
    def load(records):
        job.records = records
        both.wait()

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(load, [1, 2]))
    assert sorted(run.records for run in project.history("job").runs) == [1, 2]
