"""How long work runs: in threads, within memory, with progress, and promptly stopped by Ctrl-C."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import Context, ContextVar, copy_context
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from credibly.errors import DataError

Item = TypeVar("Item")
Result = TypeVar("Result")
Listener = Callable[[str, float | None], None]

SMALLER = "Use fewer rows or columns, or a larger machine."

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_stops: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())


def progress(stage: str, fraction: float | None = None) -> None:
    """Say how far `stage` has come. Long loops call this several times a second."""
    stop_if_interrupted()
    if listener := _listener.get():
        listener(stage, fraction)


def stop_if_interrupted() -> None:
    """Where a worker thread ends once its caller was interrupted or has failed."""
    if any(stop.is_set() for stop in _stops.get()):
        raise KeyboardInterrupt


def is_heard() -> bool:
    return _listener.get() is not None


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `listener`; None leaves things as they are."""
    token = _listener.set(listener or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def unheard() -> AbstractContextManager[None]:
    """No progress from the enclosed work, which is too small a part of the whole to show."""
    return listening(lambda stage, fraction: None)


def within(part: str) -> AbstractContextManager[None]:
    """Name the enclosed work's stages as belonging to `part`, such as a fold."""
    outer = _listener.get()
    return listening(outer and (lambda stage, done: outer(f"{part}: {stage.lower()}", done)))


def _stopping_at(stop: threading.Event) -> Context:
    """The caller's context, for work in another thread that `stop` ends."""
    context = copy_context()
    context.run(_stops.set, (*_stops.get(), stop))
    return context


def results_of(
    futures: list[Future[Result]],
    deadline: float = math.inf,
    meanwhile: Callable[[], None] = stop_if_interrupted,
) -> list[Result]:
    """Wait for them all, or until one fails or `time.monotonic()` passes the deadline.

    Ctrl-C inside `concurrent.futures.wait` can leave a lock held, and both threads stuck for good.
    A `SimpleQueue` takes its lock in C, where no signal is heard.
    """
    ended, left = SimpleQueue[Future[Result]](), len(futures)
    for future in futures:
        future.add_done_callback(ended.put)
    while left:
        try:
            future = ended.get(timeout=min(0.1, max(deadline - time.monotonic(), 0)))
        except Empty:
            meanwhile()
            if time.monotonic() >= deadline:
                raise TimeoutError from None
        else:
            future.result()
            left -= 1
    return [future.result() for future in futures]


def by_deadline(work: Callable[[], Result], deadline: float) -> Result:
    """Raises `TimeoutError` at that `time.monotonic()`. The work, which may be inside a compiler,
    goes on in its thread until it reaches a `progress` call."""
    if deadline == math.inf:
        return work()
    if deadline <= time.monotonic():
        raise TimeoutError
    if on_cluster():  # which only this thread knows of
        return work()
    stop, pool = threading.Event(), ThreadPoolExecutor(1)
    try:
        return results_of([pool.submit(_stopping_at(stop).run, work)], deadline)[0]
    finally:
        stop.set()
        pool.shutdown(wait=False)


def interruptible(work: Callable[[], Result], grace: float = 0.5) -> Result:
    """Run `work` in a thread, so that Ctrl-C is heard even during one long library call.

    The work then has `grace` seconds to reach a `progress` call and clean up after itself.
    """
    stop, outcome = threading.Event(), Future[Result]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=_stopping_at(stop).run, args=(run,), daemon=True)
    thread.start()
    try:
        return results_of([outcome])[0]
    except KeyboardInterrupt:
        stop.set()
        thread.join(grace)
        raise


def _worker_count(n_jobs: int | None) -> int:
    """`n_jobs` as scikit-learn reads it: None is one, -1 is all cores, -2 all but one."""
    if n_jobs is None:
        return 1
    return n_jobs if n_jobs > 0 else max(1, _core_count() + 1 + n_jobs)


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = -1
) -> list[Result]:
    """`function` of each item, in order, on up to `n_jobs` threads.

    joblib's threads are not used, as they can't be told to stop and add 10 ms to every call.
    """
    items = list(items)
    if len(items) <= 1 or (workers := min(_worker_count(n_jobs), len(items))) <= 1:
        return [function(item) for item in items]
    stop, pool = threading.Event(), ThreadPoolExecutor(workers)
    try:
        with single_threaded_blas:  # here, since the workers may not be allowed to set it
            tasks = [pool.submit(_stopping_at(stop).run, function, item) for item in items]
            return results_of(tasks)
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def on_cluster() -> bool:
    """Whether the caller has chosen a joblib backend of other processes, such as Dask's."""
    from joblib.parallel import get_active_backend

    return not getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False)


def task_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = -1
) -> list[Result]:
    """`thread_map` for long tasks, which go to the cluster if there is one. They must pickle."""
    if not on_cluster():
        return thread_map(function, items, n_jobs)
    from joblib import Parallel, delayed, parallel_config

    def run(item: Item) -> Result:
        # A task that waited for tasks of its own would hold a worker idle.
        with parallel_config(backend="threading"):
            return function(item)

    progress("Working on the cluster")
    return list(Parallel(n_jobs=-1, batch_size=1)(delayed(run)(item) for item in items))


def process_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None, stage: str = ""
) -> list[Result]:
    """`task_map` for work that holds Python's lock. Processes take a second or two to start.
    With a `stage`, the share of the items that are done is its progress."""
    from joblib import Parallel, delayed

    items = list(items)
    # A thread's siblings have the other cores already.
    is_alone = not threading.current_thread().name.startswith("ThreadPoolExecutor")
    workers = min(_worker_count(n_jobs), len(items)) if is_alone else 1
    workers = -1 if n_jobs == -1 and on_cluster() else workers
    parallel, results = Parallel(workers, max_nbytes=None, return_as="generator"), []
    for result in parallel(delayed(_unheard)(function, item) for item in items):
        results.append(result)
        if stage:
            progress(stage, len(results) / len(items))
    return results


def _unheard(function: Callable[[Item], Result], item: Item) -> Result:
    with unheard():
        return function(item)


def forked_from_jax() -> bool:
    """Whether JAX had started its threads in a process that this one is a fork of."""
    return bool(_jax_parents - {os.getpid()})


def _note_jax() -> None:
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge and getattr(bridge, "backends_are_initialized", lambda: True)():
        _jax_parents.add(os.getpid())


_jax_parents: set[int] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_jax)


def require_memory(needed: float, task: str, remedy: str = SMALLER) -> None:
    """Refuse a task that needs more bytes than it can have, before it is killed for them."""
    if needed > 0.8 * (room := min(memory_size(), _address_space_left())):
        raise DataError(
            f"{task} would need about {needed / 1e9:,.1f} GB of memory, and there is room for "
            f"{0.8 * room / 1e9:,.1f} GB. {remedy}"
        )


@contextmanager
def within_memory(task: str) -> Iterator[None]:
    """`require_memory` goes by estimates. Where one falls short, the refusal comes here."""
    try:
        yield
    except MemoryError:
        raise DataError(f"{task} ran out of memory. {SMALLER}") from None


@cache
def memory_size() -> float:
    """The machine's memory in bytes, or less if a container or a batch job's cgroup says so."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if sys.platform == "linux":
        with suppress(OSError):
            sizes += cgroup_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return float(min(sizes, default=32e9))


def cgroup_limits(memberships: str, mount: Path) -> list[int]:
    """Those on the memory of a process's own cgroup and of each above it, in versions 1 and 2."""
    files = {"": "{}/memory.max", "memory": "memory/{}/memory.limit_in_bytes"}
    limits = []
    for _, controller, path in (line.split(":", 2) for line in memberships.splitlines()):
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in files else ():
            with suppress(OSError, ValueError):  # a group that is not mounted, or has no limit
                limits.append(int((mount / files[controller].format(folder)).read_text()))
    return limits


def _address_space_left() -> float:
    """Under `ulimit -v` or `ulimit -d`, which only Linux enforces."""
    left = math.inf
    if sys.platform == "linux":
        import resource

        for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                pages = int(Path("/proc/self/statm").read_text().split()[field])
                left = min(left, max(limit - pages * resource.getpagesize(), 0))
    return left


class _SingleThreadedBlas:
    """While any thread is inside, BLAS uses one thread; the last to leave restores the setting.

    Our own threads then don't fight over cores, and sums don't depend on how many there are.
    threadpoolctl may ignore all but one thread, so a setting is kept until it is seen restored.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                limit = _thread_pools().limit(limits=1)
                self._limit = self._limit or limit
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()
                original = self._limit.get_original_num_threads().get("blas") or 0
                if all(pool["num_threads"] >= original for pool in _thread_pools().info()):
                    self._limit = None


single_threaded_blas = _SingleThreadedBlas()


def blas_threads_for(side: int) -> AbstractContextManager[None]:
    """One thread for a small matrix, where more would mostly wait on each other."""
    return single_threaded_blas if side < 1000 else nullcontext()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _core_count() -> int:
    from joblib import cpu_count

    return int(cpu_count())
