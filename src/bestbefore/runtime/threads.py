"""Running code that may never return, without letting it hold a run or the process's exit."""

import asyncio
import ctypes
import gc
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from bestbefore.runtime.logs import describe, log

P = ParamSpec("P")
T = TypeVar("T")

_TIDY_UP_SECONDS = 0.25  # for cancelled work to close its connections
_IDLE_SECONDS = 5  # after which a thread without work ends


class _Daemons(ThreadPoolExecutor):
    """An executor that nobody waits for. The standard one joins its threads at exit."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except StopIteration as error:  # asyncio cannot carry this one
                    future.set_exception(LookupError(f"an iterator was empty: {error!r}"))
                except BaseException as error:
                    future.set_exception(error)

        self._jobs.put(job)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="bestbefore", daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except Empty:
                if self._idle.acquire(blocking=False):
                    return
            else:
                self._idle.release()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Every event loop shares these threads, so none may shut them down."""


daemons = _Daemons()
if hasattr(os, "register_at_fork"):  # a child has none of the idle threads that its parent counts
    os.register_at_fork(after_in_child=lambda: _Daemons.__init__(daemons))


class EndlessLoop:
    """An event loop in a thread that begins with the first work, and that nobody waits for."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._beginning = threading.Lock()
        self._tasks: set[asyncio.Task[None]] = set()  # the loop itself holds them only weakly

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Have the loop do some work, which must not raise. Any thread may call this."""
        with self._beginning:
            if self._loop is None:
                self._loop = _new_loop()
                daemons.submit(self._loop.run_forever)
        if _running_loop() is self._loop:
            task = self._loop.create_task(work)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        else:
            self._loop.call_soon_threadsafe(self.start, work)


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(daemons)
    return loop


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(daemons, copy_context().run, function, *arguments)


async def in_stoppable_thread(function: Callable[..., T], *arguments: Any) -> T:
    """As `in_thread`; but if this is cancelled, SystemExit is raised in the thread.

    That ends a parse or a loop which nobody waits for. A call into C, such as a sleep, ends first.
    """
    lock, running, stopped = threading.Lock(), list[int](), False

    def marked() -> T:
        running.append(threading.get_ident())
        try:
            return function(*arguments)
        finally:
            with lock:
                running.clear()
                if stopped:  # too late: it must not reach the thread's next job
                    _clear_pending_exception()

    def work() -> T:
        try:
            return marked()
        except SystemExit:
            if not stopped:
                raise
        gc.collect()  # a parser's objects refer to each other, and would stay for minutes
        raise Overdue

    try:
        return await in_thread(work)
    except asyncio.CancelledError:
        with lock:
            stopped = True
            for thread in running:
                _raise_in(thread, SystemExit)
                daemons.submit(_clear_pending_exception)
        raise


def _raise_in(thread: int, error: type[BaseException]) -> None:
    """Raise an exception in a thread, as soon as that runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))


class _Cleared(BaseException):
    """Takes the place of an exception that has not arrived."""


def _clear_pending_exception() -> None:
    """Withdraw any exception that `_raise_in` has for this thread, and lower Python's flag for it.

    Python 3.11 has one flag for all threads, which only an exception's arrival lowers. While it is
    up, code under a profiler or debugger loops for ever. A thread that wakes raises it for itself.
    """
    with suppress(_Cleared):
        _raise_in(threading.get_ident(), _Cleared)
        while True:  # it arrives by the first turn
            pass


class Overdue(Exception):
    """The deadline passed."""


async def within(seconds: float, work: Coroutine[Any, Any, T]) -> T:
    """Return the work's result, or raise Overdue. Work that ignores a cancel is left behind."""
    task = asyncio.ensure_future(_contained(work))
    try:
        await asyncio.wait([task], timeout=seconds)
        if not task.done():
            raise Overdue
    finally:
        if task.cancel():
            task.add_done_callback(_note_late_error)
            await asyncio.wait([task], timeout=_TIDY_UP_SECONDS)
    if task.cancelled():
        raise RuntimeError("the seed's code cancelled itself")
    return task.result()


async def cancelled_after(seconds: float, work: Coroutine[Any, Any, T]) -> T:
    """As `within`, but quicker, for work that is known to end when it is cancelled."""
    try:
        async with asyncio.timeout(seconds) as limit:
            return await work
    except TimeoutError:
        if limit.expired():
            raise Overdue from None
        raise


async def _contained(work: Coroutine[Any, Any, T]) -> T:
    try:
        return await work
    except SystemExit as exit:
        raise RuntimeError(f"the seed's code called exit({exit.code!r})") from exit


def _note_late_error(task: asyncio.Future[Any]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.warning("abandoned work failed: %s", describe(error))


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but it waits for no straggler, and works inside a running loop too."""
    if _running_loop() is not None:
        return daemons.submit(copy_context().run, lambda: run_blocking(work)).result()
    loop = _new_loop()
    try:
        return loop.run_until_complete(work)
    finally:
        # After Ctrl-C the work itself is among these, and needs a moment to release its lease.
        if stragglers := [task for task in asyncio.all_tasks(loop) if task.cancel()]:
            loop.run_until_complete(asyncio.wait(stragglers, timeout=4 * _TIDY_UP_SECONDS))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
