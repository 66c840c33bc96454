"""The gauge of a seed in parts."""

from datetime import timedelta

from starlette.testclient import TestClient

from bestbefore import load_config, run_seed
from bestbefore.monitor.sweeper import ServerState
from bestbefore.web.app import create_app
from bestbefore.web.site import Site


def test_the_stalest_part_is_the_one_that_the_reason_names(configure, publisher, clock):
    ages = {"R/P1M": timedelta(days=48), "R/P1W": timedelta(days=16)}
    publisher.routes["/data.json"] = {
        "dataset": [
            {"identifier": f"set{n}", "accrualPeriodicity": pace, "modified": f"{clock.now - age}"}
            for n, (pace, age) in enumerate(ages.items())
        ]
    }
    config = load_config(
        configure(f'[seeds.city]\nportal = "{publisher.url}/data.json"\nevery = "1d"')
    ).config
    run_seed(config.seeds[0], store=config.store, clock=clock)
    page = (
        TestClient(create_app(Site(ServerState(config, clock))), "http://localhost").get("/").text
    )
    assert "set0 is 48 days old" in page
    assert "stalest part: 48d ago" in page
