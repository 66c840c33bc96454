"""Why a run, or one part of it, failed. Decisions go by its fields, and never by its message."""

from json import JSONDecodeError
from urllib.parse import urlsplit

from msgspec import Struct

from bestbefore.dates.column import digest
from bestbefore.errors import ConfigError, FailureKind, FetchError, StoreError

_BUGS = (
    *(ArithmeticError, AssertionError, AttributeError, ImportError, LookupError),
    *(NameError, RuntimeError, SyntaxError, TypeError, ValueError),
)


class Failure(Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """It is stored with the run."""

    kind: FailureKind
    host: str | None = None  # as `host_id` gives it
    status: int | None = None  # of the HTTP response
    retry_after: int = 0  # milliseconds from the end of the run, as the host asked
    message: str = ""  # one redacted line, for people

    @classmethod
    def of(cls, error: BaseException, message: str) -> "Failure":
        """Return the failure that an exception stands for."""
        if isinstance(error, FetchError):
            return cls(error.kind, error.host, error.status, error.retry_after, message)
        if isinstance(error, ConfigError):
            return cls("config", message=message)
        if isinstance(error, StoreError):
            return cls("store", message=message)
        is_bug = isinstance(error, _BUGS) and not isinstance(error, JSONDecodeError | UnicodeError)
        return cls("bug" if is_bug else "answer", message=message)

    @property
    def is_ours_to_fix(self) -> bool:
        """Whether no wait will mend it: a refused credential, a dead address, a setting, a bug."""
        return self.kind in ("config", "bug") or self.status in (401, 403, 404, 410)


def host_id(url: str) -> str:
    """Return a digest of a URL's host and port. The name itself may be part of a secret."""
    address = urlsplit(url).netloc.rpartition("@")[2].lower()
    return digest(address.removesuffix(":443").removesuffix(":80"))[:8]
