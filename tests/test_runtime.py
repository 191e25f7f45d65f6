import pytest
from threadpoolctl import threadpool_info

from credibly.errors import DataError
from credibly.runtime import progress, require_memory, single_threaded_blas, thread_map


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


def test_work_beyond_the_memory_is_refused():
    with pytest.raises(DataError, match="This would need about 1,000,000"):
        require_memory(1e15, "This")
