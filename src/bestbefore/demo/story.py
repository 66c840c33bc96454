"""The story, in four scenes. Only the clock and the publisher are stand-ins."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from bestbefore.demo.loopback import serving
from bestbefore.demo.publisher import Publisher
from bestbefore.loading import Config
from bestbefore.report import Report, health, read
from bestbefore.runner.run import run_seed

_INCIDENT = datetime(2026, 5, 4, 14, 16, 47, tzinfo=UTC)


class Scene(NamedTuple):
    title: str
    setting: str
    report: Report
    moral: str


def scenes() -> Iterator[Scene]:
    publisher = Publisher(newest=_INCIDENT - timedelta(days=11))
    with serving(publisher.reply) as mirror:
        document = {
            "store": "sqlite:///:memory:",
            "mirror": mirror,
            "seeds": {"diseaseOutbreaks": {"use": "disease_outbreaks"}},
        }
        config = Config(Path("demo.toml"), document, {})
        (seed,), store = config.seeds, config.store

        def run(at: datetime) -> Report:
            run_seed(seed, store=store, clock=lambda: at - timedelta(minutes=12))
            return health([seed], store=store, at=at)

        with store:
            yield Scene(
                "Healthy",
                "The job runs, and the publisher posted this morning.",
                run(publisher.newest + timedelta(hours=5)),
                "Both clocks are within their budgets.",
            )
            yield Scene(
                "A fresh job, with stale content",
                "Eleven days later the job still succeeds, but the publisher has posted nothing.",
                run(_INCIDENT),
                "A monitor that only asks whether the job ran says OK here. This is the"
                " publisher's doing, so it is degraded: worth a message, and not a page.",
            )
            yield Scene(
                "A dead job",
                "Then the job stops running, and three days pass.",
                health([seed], store=store, at=_INCIDENT + timedelta(days=3)),
                "This one is ours to fix, so it is critical.",
            )
            publisher.newest = _INCIDENT + timedelta(days=3)
            run(publisher.newest + timedelta(hours=1))
            publisher.broken = True
            report = run(publisher.newest + timedelta(hours=7))
            yield Scene(
                "A rejected fetch",
                "The job is back and the publisher posts again. Six hours on, every source turns"
                " us away with a bot check.",
                report,
                f"The last good copy is kept: all {len(read(seed, store=store)['outbreaks'])}"
                " records are still served, with their true dates.",
            )
