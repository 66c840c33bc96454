"""The last answer that was not published, kept so that a person can see what came."""

from collections.abc import Mapping
from io import BytesIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bestbefore.data.date_column import WHOLE
from bestbefore.fetch.answer import SAMPLE_BYTES, AnswerSample
from bestbefore.model.seed import Seed
from bestbefore.runtime.credentials import is_credential
from bestbefore.runtime.logs import one_line, redact
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Put, Write
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store
from bestbefore.verdict.records import Failure

_MOST_PARTS = 4  # in a brownout they all say the same
_MOST_HEADERS = 100
_NOT_KEPT = "(Its content is not kept, as the seed has keep_data = false.)"


class RejectedAnswer(Struct, rename="camel", omit_defaults=True):
    """`body` is its first 64 KiB, of `size` bytes in all. Secrets are redacted."""

    at: int
    part: str
    reason: str
    body: str
    size: int
    status: int | None = None
    headers: dict[str, str] = {}
    version: int | None = None  # that holds it whole, if a guard refused it


def rejected_writes(
    seed: Seed,
    failures: Mapping[str, Failure],
    samples: Mapping[str, AnswerSample],
    versions: Mapping[str, int],
    now: int,
) -> list[Write]:
    """Return the write that keeps the answers of these failures; none if no answer came."""
    answered = [part for part in failures if part in samples]
    answered.sort(key=lambda part: failures[part].kind != "rejected")
    answers = [
        _as_kept(seed, _redacted(now, part, failures[part], samples[part]))
        for part in answered[:_MOST_PARTS]
    ]
    for answer in answers:
        answer.version = versions.get(answer.part) or versions.get(WHOLE)
    key = own_key(seed, "rejected")
    return [Put(key, msgspec.json.encode(answers), seed.ttl_ms)] if answers else []


def sample_of_data(data: object) -> AnswerSample:
    """Return the sample of what a query or a fetch function gave, as JSON."""
    try:
        encoded = msgspec.json.encode(data, enc_hook=str)
    except (TypeError, ValueError, RecursionError) as error:
        encoded = f"It cannot be shown as JSON: {error}".encode(errors="replace")
    return AnswerSample.of(BytesIO(encoded))


def _redacted(now: int, part: str, failure: Failure, sample: AnswerSample) -> RejectedAnswer:
    text = redact(sample.start.decode(errors="replace").replace("\r\n", "\n"))
    body = text.encode()[:SAMPLE_BYTES].decode(errors="ignore")
    headers = {
        one_line(name): "***" if is_credential(name) else one_line(value)
        for name, value in list(sample.headers.items())[:_MOST_HEADERS]
    }
    return RejectedAnswer(now, part, failure.message, body, sample.size, sample.status, headers)


def _as_kept(seed: Seed, answer: RejectedAnswer) -> RejectedAnswer:
    """Return the answer; but without a body that may be data, for a seed that keeps none."""
    if seed.keep_data or (answer.status or 0) >= 400:
        return answer
    return replace(answer, body=_NOT_KEPT)


def rejected_answers(seed: Seed, store: Store) -> list[RejectedAnswer]:
    """Return what the last run that refused an answer got: one, or one for each of some parts."""
    (seed,) = as_stored([seed], store)
    answers = store.record(own_key(seed, "rejected"), list[RejectedAnswer]) or []
    return [_as_kept(seed, answer) for answer in answers]
