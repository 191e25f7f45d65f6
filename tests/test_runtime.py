import itertools
import sys
import threading
import time
import traceback
from contextlib import suppress

import pytest
from threadpoolctl import threadpool_info

from credibly.errors import DataError
from credibly.runtime import (
    interruptible,
    progress,
    require_memory,
    single_threaded_blas,
    thread_map,
)


def blas_threads(_=None):
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_workers_get_one_blas_thread_and_the_setting_comes_back():
    with single_threaded_blas:
        pass
    before = blas_threads()
    assert thread_map(blas_threads, range(2), 2) == [[1] * len(before)] * 2
    assert blas_threads() == before


def test_a_failure_in_one_worker_stops_the_others():
    def work(fails):
        while not fails:
            progress("Waiting")
        raise DataError("bad row")

    with pytest.raises(DataError, match="bad row"):
        thread_map(work, [False, True], 2)


def test_ctrl_c_ends_the_wait_wherever_it_lands():
    """Python hears a signal as a built-in returns, which may be just after it took a lock."""

    def waiter(step, heard):
        steps = itertools.count()

        def interrupt(frame, event, _):
            # Starting and forgetting a thread touch state that the other tests share.
            names = {own.f_code.co_name for own, _ in traceback.walk_stack(frame)}
            shared = names & {"start", "_remove"}
            if event == "c_return" and not shared and next(steps) == step:
                heard.append(step)
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            interruptible(lambda: time.sleep(0.03), grace=0.1)
            sys.setprofile(None)

    heard = []
    for step in itertools.count():
        thread = threading.Thread(target=waiter, args=(step, heard), daemon=True)
        thread.start()
        thread.join(10)
        assert not thread.is_alive(), f"Ctrl-C at step {step} left it waiting"
        if step not in heard:
            break
    assert len(heard) > 5


def test_work_beyond_the_memory_is_refused():
    with pytest.raises(DataError, match="This would need about 1,000,000"):
        require_memory(1e15, "This")
