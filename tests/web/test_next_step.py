"""What a seed's page tells the person on call to do."""

import pytest

from bestbefore import ConfigError, FetchError, Project, Seed
from bestbefore.web.next_step import next_step
from tests.support import Upstream, dated_seed, put


def advice(project):
    report, (seed,) = project.status(), project.seeds
    return next_step(seed, report.checks[seed.name], report.facts[seed.name], report.at).advice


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
