"""What became of a send on the wire, and the deadline that cuts it off.

Apprise reports only success or failure. Whether a failed message may have arrived, and what
pause the receiver asked for, show only in the standard library's HTTP and SMTP clients. So one
method of each is wrapped. Outside `Wire.run` the wrappers only pass the call on.
"""

import socket
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from bestbefore.core.retry import retry_after
from bestbefore.dates.moments import SECOND
from bestbefore.runtime.logs import log
from bestbefore.runtime.threads import Overdue, daemons

T = TypeVar("T")

_current: ContextVar["Wire | None"] = ContextVar("wire", default=None)


class Wire:
    """The HTTP requests and e-mails of one send."""

    def __init__(self) -> None:
        self.requests = 0  # handed over in full
        self.awaits_answer = False  # to the latest of them
        self.status: int | None = None  # of the latest HTTP response
        self.retry_after_ms = 0
        self.is_cut_off = False
        self._socket: socket.socket | None = None

    def run(self, send: Callable[[], T], seconds: float) -> T:
        """Return what `send` returns. After `seconds`, cut its connection and raise Overdue."""
        _wrap_clients()
        context = copy_context()
        context.run(_current.set, self)
        future = daemons.submit(context.run, send)
        if wait([future], seconds).done:
            return future.result()
        self.is_cut_off = True
        try:
            if self._socket:  # the plain method: that of TLS would change state under the reader
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        except OSError as error:
            log.debug("the connection of an overdue alert had ended: %s", error)
        raise Overdue

    def hand_over(self, connection: socket.socket | None, answer: Callable[[], T]) -> T:
        """Count a request, and return the receiver's answer to it."""
        if self.is_cut_off:
            raise TimeoutError("the deadline of this alert has passed")
        self._socket, self.awaits_answer, self.status = connection, True, None
        self.requests += 1
        result = answer()
        if self.is_cut_off:  # the end of the connection passes for the end of the headers
            raise TimeoutError("the deadline of this alert passed while its answer was read")
        self.awaits_answer = False
        return result


@cache
def _wrap_clients() -> None:
    from http.client import HTTPConnection
    from smtplib import SMTP, SMTPDataError

    plain_getresponse, plain_data = HTTPConnection.getresponse, SMTP.data

    def getresponse(self: HTTPConnection) -> Any:
        if (wire := _current.get()) is None:
            return plain_getresponse(self)
        response = wire.hand_over(self.sock, lambda: plain_getresponse(self))
        wire.status = response.status
        seconds = retry_after(response.getheader("retry-after"), time.time())
        wire.retry_after_ms = round(min(seconds, 2**31) * SECOND)  # a long number is infinite
        return response

    def data(self: SMTP, msg: Any) -> Any:
        if (wire := _current.get()) is None:
            return plain_data(self, msg)
        try:
            return wire.hand_over(self.sock, lambda: plain_data(self, msg))
        except SMTPDataError:  # the server would not begin, which is an answer
            wire.awaits_answer = False
            raise

    HTTPConnection.getresponse = getresponse  # type: ignore[method-assign]
    SMTP.data = data  # type: ignore[method-assign]
