"""Running code that may never return, without letting it hold a run or the process's exit."""

import asyncio
import ctypes
import gc
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from bestbefore.runtime.logs import describe, log

P = ParamSpec("P")
T = TypeVar("T")

_Job = Callable[[], Callable[[], None]]  # does the work, and returns what makes its result known

at_rest: list[Callable[[], None]] = []
"""What ends the threads that other modules keep, once nothing of ours runs."""

_TIDY_UP_SECONDS = 0.25  # for cancelled work to close its connections
_IDLE_SECONDS = 5  # after which a thread without work ends


class _Daemons(ThreadPoolExecutor):
    """An executor that nobody waits for. The standard one joins its threads at exit.

    A thread stays for more work only while they are `in_use`, so a call leaves none behind.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lock, self._users = threading.Lock(), 0
        self._idle: dict[threading.Thread, SimpleQueue[_Job | None]] = {}  # each with its inbox

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """When the last such block ends, so do the idle threads, and `at_rest` is called."""
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                is_last = self._users <= 0
                dismissed = [self._idle.popitem() for _ in range(len(self._idle) * is_last)]
            for thread, inbox in dismissed:
                inbox.put(None)
                if thread is not threading.current_thread():
                    thread.join()
            for tidy_up in at_rest if is_last else ():
                tidy_up()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def job() -> Callable[[], None]:
            if not future.set_running_or_notify_cancel():
                return lambda: None
            try:
                return partial(future.set_result, fn(*args, **kwargs))
            except StopIteration as error:  # asyncio cannot carry this one
                return partial(
                    future.set_exception, LookupError(f"an iterator was empty: {error!r}")
                )
            except BaseException as error:
                return partial(future.set_exception, error)

        with self._lock:
            inbox = self._idle.popitem()[1] if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(
                target=self._work, args=[inbox], name="bestbefore", daemon=True
            ).start()
        inbox.put(job)
        return future

    def _work(self, inbox: SimpleQueue[_Job | None]) -> None:
        thread, stays = threading.current_thread(), True
        while stays:
            try:
                job = inbox.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    stays = self._idle.pop(thread, None) is None  # then a job is on its way
                continue
            if job is None:
                return
            settle = job()
            with self._lock:  # it counts as idle before anyone learns that it is done
                if stays := self._users > 0:
                    self._idle[thread] = inbox
            settle()
            del job, settle

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Every event loop shares these threads, so none may shut them down."""


daemons = _Daemons()
if hasattr(os, "register_at_fork"):  # a child has none of the idle threads that its parent counts
    os.register_at_fork(after_in_child=lambda: _Daemons.__init__(daemons))


class BackgroundLoop:
    """An event loop in a thread that begins with the first work, and lasts until `stop`."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._beginning = threading.Lock()
        self._tasks: set[asyncio.Task[None]] = set()  # the loop itself holds them only weakly

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Have the loop do some work, which must not raise. Any thread may call this."""
        with self._beginning:
            if self._loop is None:
                self._loop = _new_loop()
                self._stopping = asyncio.Event()
                self._ended = daemons.submit(_run_and_close, self._loop, self._stopping.wait())
        if _running_loop() is self._loop:
            task = self._loop.create_task(work)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        else:
            self._loop.call_soon_threadsafe(self.start, work)

    def stop(self, last_work: Callable[[], Awaitable[None]], seconds: float) -> None:
        """End the loop after some last work, and wait for that. What else it runs is cancelled."""

        async def finish() -> None:
            try:
                await last_work()
            finally:
                self._stopping.set()

        if self._loop:
            self.start(finish())
            wait([self._ended], seconds)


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
    with daemons.in_use():
        if _running_loop() is not None:
            return daemons.submit(copy_context().run, lambda: run_blocking(work)).result()
        return _run_and_close(_new_loop(), work)


def _run_and_close(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    try:
        return loop.run_until_complete(work)
    finally:
        # After Ctrl-C the work itself is among these, and needs a moment to release its lease.
        if stragglers := [task for task in asyncio.all_tasks(loop) if task.cancel()]:
            loop.run_until_complete(asyncio.wait(stragglers, timeout=4 * _TIDY_UP_SECONDS))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


class InEitherWith:
    """A context manager for `with` and `async with`. In the latter, it blocks no event loop."""

    def __init__(self, manager: Callable[[], AbstractContextManager[None]]) -> None:
        self._manager = manager
        self._entered = ExitStack()

    def __enter__(self) -> None:
        self._entered.enter_context(self._manager())

    def __exit__(self, *exception: object) -> None:
        self._entered.close()

    async def __aenter__(self) -> None:
        self.__enter__()  # which only starts threads

    async def __aexit__(self, *exception: object) -> None:
        with daemons.in_use():
            await in_thread(self._entered.close)
