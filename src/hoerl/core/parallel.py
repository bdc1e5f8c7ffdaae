"""Threads for independent pieces of work, without oversubscribing BLAS."""

import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

UNTHREADED = 2**18  # multiplications that BLAS keeps to one thread
_WORTH_THREADS = 1e7  # arithmetic operations that outweigh waking a thread

_threads: contextvars.ContextVar[int | None] = contextvars.ContextVar("threads", default=None)
_stops: contextvars.ContextVar[tuple[threading.Event, ...]] = contextvars.ContextVar(
    "stops", default=()
)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """Return how many threads the current piece of work may use."""
    return _threads.get() or _cores()


class _BlasLimits:
    """BLAS pools belong to the process, so overlapping fits share the lowest limit asked for."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.asked: list[int] = []
        self.original: list[int] = []
        self.applied: int | None = None

    @functools.cached_property
    def pools(self) -> list[Any]:
        import scipy.linalg  # noqa: F401  (loads SciPy's own pool, so that it is found)

        return ThreadpoolController().select(user_api="blas").lib_controllers

    @contextmanager
    def at_most(self, threads: int) -> Iterator[None]:
        with self.lock:
            if not self.asked:
                self.original = [pool.num_threads for pool in self.pools]
            self.asked.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self.lock:
                self.asked.remove(threads)
                self._apply()

    def _apply(self) -> None:
        lowest = min(self.asked, default=None)
        if lowest != self.applied:
            self.applied = lowest
            for pool, original in zip(self.pools, self.original, strict=True):
                pool.set_num_threads(min([original, *self.asked]))
            # Until this thread lets go, limits that any other thread sets are ignored.
            OpenBLASController.clear_controlling_thread()


blas_threads = _BlasLimits().at_most


@contextmanager
def using(n_jobs: int | None) -> Iterator[None]:
    """Keep the enclosed work to ``n_jobs`` threads. -1 is every core, -2 all but one."""
    if n_jobs is None:
        yield
        return
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    threads = int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))
    token = _threads.set(threads)
    try:
        with blas_threads(threads):
            yield
    finally:
        _threads.reset(token)


def checkpoint() -> None:
    """Leave a worker thread if a map that encloses it has failed or been interrupted."""
    for stop in _stops.get():
        if stop.is_set():
            raise KeyboardInterrupt


def even_pieces(start: int, stop: int, most: int) -> list[slice]:
    """Cut a range into equal pieces of at most ``most``: in pairs, unless it is short."""
    length = stop - start
    count = 2 * -(-length // (2 * most)) if length > min(most, max(most // 4, 64)) else length > 0
    edges = [start + length * piece // count for piece in range(count)]
    return [slice(*ends) for ends in pairwise([*edges, stop])]


@functools.cache
def _idle_workers(process: int) -> list[ThreadPoolExecutor]:
    """Return threads that outlive a call, since new ones start late. A fork gets its own."""
    return []


@contextmanager
def _helping(task: Callable[[], None], count: int) -> Iterator[None]:
    """Offer a task to ``count`` threads, and at the end wait for those that took it up.

    Each is a pool of one: a shared pool would start another thread whenever one is slow to wake.
    """
    idle, workers, helpers = _idle_workers(os.getpid()), [], []
    try:
        for _ in range(count):
            try:
                workers.append(idle.pop())
            except IndexError:
                workers.append(ThreadPoolExecutor(1, "hoerl"))
            with suppress(RuntimeError):  # pools take no work once the main thread has ended
                helpers.append(workers[-1].submit(contextvars.copy_context().run, task))
        yield
    finally:
        wait([helper for helper in helpers if not helper.cancel()])
        idle.extend(workers)


def thread_map(function: Callable[[T], R], items: Iterable[T], work: float = 1e12) -> list[R]:
    """Return ``function`` of each item, in order, on threads if ``work`` operations repay them."""
    items = list(items)
    threads = min(thread_count(), len(items))
    if threads < 2 or work < _WORTH_THREADS:
        return [function(item) for item in items]
    stop, share = threading.Event(), thread_count() // threads
    results: list[Future[R]] = [Future() for _ in items]
    waiting = deque(zip(items, results, strict=True))

    def serve() -> None:
        _threads.set(share)
        _stops.set((*_stops.get(), stop))
        while True:
            try:
                item, result = waiting.popleft()
            except IndexError:
                return
            try:
                result.set_result(function(item))
            except BaseException as error:
                waiting.clear()
                result.set_exception(error)
                if not isinstance(error, Exception):
                    raise

    with blas_threads(share), _helping(serve, threads - 1):
        try:
            # The caller works too: were it to sleep, two workers would often wake on one core.
            contextvars.copy_context().run(serve)
            return [result.result() for result in results]
        finally:
            waiting.clear()
            stop.set()
