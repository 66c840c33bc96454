import pytest

from tests.support import Reply, ms, rss

PAST, FUTURE = "Fri, 01 May 2026 00:00:00 GMT", "Fri, 01 May 2099 00:00:00 GMT"


def tagged(body, tag="1"):
    def answer(request):
        unchanged = request.headers["If-None-Match"] == tag
        return Reply("", 304) if unchanged else Reply(body, 200, {"ETag": tag})

    return answer


@pytest.mark.parametrize("keep", ["true", "false"])
@pytest.mark.parametrize(
    ("source", "body"),
    [
        ('feed = "URL"', rss(("a", "2026-05-01T00:00Z"))),
        ('feed = { a = "URL" }', rss(("a", "2026-05-01T00:00Z"))),
        ('table = "URL"\ndate = 1', "at,v\n2026-05-01T00:00Z,1"),
        ('json = "URL"', [1]),
    ],
)
def test_a_304_is_a_run_without_an_advance(
    declare, publisher, run, check, clock, source, body, keep
):
    publisher.routes["/"] = tagged(body)
    seed = declare(
        source.replace("URL", publisher.url), 'max_silence = "10m"', f"keep_data = {keep}"
    )
    first = run(seed)
    for _ in range(2):
        clock.advance(hours=1)
        assert run(seed) == first
    found = check(seed)
    assert (found["status"], found["seedAgeMin"], found["silenceMin"]) == ("STALE_CONTENT", 0, 120)
    assert found.get("newestItemAt") == (None if "json" in source else ms("2026-05-01"))
    conditional = keep == "true" or "{" not in source
    assert publisher.requests[-1].headers["If-None-Match"] == ("1" if conditional else None)
    assert publisher.requests[0].headers["User-Agent"].startswith("bestbefore/")


@pytest.mark.parametrize(("modified", "sent"), [(PAST, PAST), (FUTURE, None), ("soon", None)])
def test_a_header_dates_nothing_and_is_sent_back_unless_it_is_ahead(
    declare, publisher, run, check, modified, sent
):
    publisher.routes["/"] = Reply(rss(("a", "")), 200, {"Last-Modified": modified})
    seed = declare(f'feed = "{publisher.url}"', 'max_content_age = "9d"')
    assert [run(seed).outcome for _ in range(2)] == ["published"] * 2
    assert publisher.requests[1].headers["If-Modified-Since"] == sent
    assert check(seed)["newestItemAt"] is None


def test_a_validator_stands_only_for_a_copy_that_we_hold(declare, publisher, run):
    seed = declare(f'json = "{publisher.url}"')
    for answer, outcome in [(tagged([1]), "published"), *[(tagged([], "2"), "kept")] * 2]:
        publisher.routes["/"] = answer
        assert run(seed).outcome == outcome
    publisher.routes["/"] = Reply("", 304)
    assert "304" in run(seed.replace(source_version="2")).error


def test_a_validator_stands_only_for_the_resource_that_gave_it(declare, publisher, run):
    publisher.routes |= {"/may": tagged([5]), "/june": tagged([6])}
    seed = declare(f'json = "{publisher.url}/latest"')
    for target, data, requests in [("/may", [5], 2), ("/june", [6], 4), ("/june", [6], 2)]:
        publisher.routes["/latest"] = Reply("", 302, {"Location": target})
        publisher.requests.clear()
        assert (run(seed).data, len(publisher.requests)) == (data, requests)


def test_validators_can_be_turned_off(declare, publisher, run):
    publisher.routes["/"] = tagged([1])
    run(declare(f'json = "{publisher.url}"'))
    publisher.routes["/"] = tagged([2])
    assert run(declare(f'json = "{publisher.url}"', "conditional = false")).data == [2]
