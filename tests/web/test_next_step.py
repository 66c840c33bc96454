"""What a seed's page tells the person on call to do."""

import pytest

from bestbefore import ConfigError, FetchError, Project, Seed
from bestbefore.web.next_step import next_steps
from tests.support import Reply, Upstream, dated_seed, put


def advice(project):
    report, (seed,) = project.status(), project.seeds
    steps = next_steps(seed, report.checks[seed.name], report.facts[seed.name], report.at)
    return " ".join(f"{step.parts}: {step.advice}" for step in steps)


@pytest.mark.parametrize(
    ("answer", "settings", "said"),
    [
        (ConfigError("it is wrong"), {}, "A setting is wrong"),
        (KeyError("at"), {}, "raised an error"),
        (FetchError("it is odd"), {}, "cannot be used"),
        ([""], {}, "No item has a usable date"),
        (["soon"], {}, "what was not read"),
        (["2026-05-03"], {"min_records": 2}, "too few records"),
    ],
)
def test_for_a_seed_that_we_run(answer, settings, said, store, clock):
    project = Project([dated_seed(Upstream(answer), **settings)], store, clock=clock)
    project.run("news")
    assert said in advice(project)


def test_for_a_job_that_sends_no_date_or_garbles_its_meta(store, clock):
    project = Project([seed := Seed("job", max_content_age="9d")], store, clock=clock)
    put(store, {seed.key: [1], seed.meta_key: "?"})
    assert "Have that job write it again" in advice(project)
    put(store, {seed.meta_key: None})
    project.report("job", records=1)
    assert "send `newestItemAt`" in advice(project)


def test_each_problem_has_its_step_and_no_failing_job_is_said_to_work(served, publisher, clock):
    parts = ", ".join(f'{name} = "{publisher.url}/{name}"' for name in "abcd")
    client = served(f'[seeds.it]\njson = {{ {parts} }}\ndate = "at"\nmax_content_age = "1d"')
    project = client.app.state.site.project
    publisher.routes = {f"/{name}": [{"at": clock.ago(days=9)}] for name in "bcd"}
    publisher.routes["/a"] = [{"at": clock.ago(days=3)}]
    project.run("it")
    publisher.routes |= {"/b": Reply("no", 404), "/c": Reply("no", 404), "/d": Reply("no", 401)}
    project.run("it")
    said = advice(project)
    for words in (
        "The source has nothing newer",
        "b and c: The address is",
        "d: The source refuses",
    ):
        assert words in said
    assert "job works" not in said


def test_a_seed_without_a_budget_is_not_told_to_raise_it(store, clock):
    seed = dated_seed(Upstream(["2026-05-04"]), max_content_age=None, due="0 15 * * *")
    project = Project([seed], store, clock=clock)
    for _ in range(3):
        project.run("news")
        clock.advance(days=1)
    clock.advance(hours=1)
    project.run("news")
    assert ("has not come" in advice(project), "budget" in advice(project)) == (True, False)


def test_content_that_was_withdrawn_is_not_blamed_on_a_check(store, clock):
    project = Project([dated_seed(upstream := Upstream())], store, clock=clock)
    for upstream.answer in (["2026-05-03"], ["2026-05-04"]):
        project.run("news")
        clock.advance(minutes=1)
    project.rollback("news")
    project.run("news")
    assert ("mute" in advice(project), "check" in advice(project)) == (True, False)
