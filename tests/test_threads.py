import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from shoal.compute import threads
from shoal.compute.threads import blocks, limit_threads, map_threads, thread_count


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def threads_used():
    return set(map_threads(lambda _: threading.get_ident(), range(50)))


def test_a_limit_binds_blas_and_our_own_threads_and_is_restored_after_an_error():
    before = blas_threads()
    with pytest.raises(KeyError), limit_threads(1):  # noqa: PT012
        assert set(blas_threads()) <= {1}
        assert threads_used() == {threading.get_ident()}
        raise KeyError
    assert blas_threads() == before


def test_a_cpu_quota_binds_blas_and_our_own_threads(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 1)
    assert threads_used() == {threading.get_ident()}
    with limit_threads():
        assert set(blas_threads()) <= {1}


def test_a_limit_set_through_threadpoolctl_is_heeded():
    if not blas_threads():
        pytest.skip("this BLAS has no thread control")
    with threadpool_limits(1):
        assert thread_count() == 1


def test_limits_that_end_out_of_order_restore_the_original():
    before = blas_threads()
    first, second = limit_threads(1), limit_threads(1)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert thread_count() == 1
    second.__exit__(None, None, None)
    assert blas_threads() == before


@pytest.mark.parametrize(("count", "size"), [(0, 3), (1, 0), (10, 3), (9, 3), (5, 100)])
def test_blocks_cover_everything_once(count, size):
    parts = [range(count)[block] for block in blocks(count, size)]
    assert [i for part in parts for i in part] == list(range(count))
    assert all(1 <= len(part) <= max(size, 1) for part in parts)


def test_a_crew_returns_the_parts_in_order_and_passes_errors_on():
    with threads.crew():
        assert sum(threads.divide(lambda part: [*range(9)[part]], 9, 4), []) == [*range(9)]  # noqa: RUF017
        with pytest.raises(ZeroDivisionError):
            threads.divide(lambda part: 1 / (9 - part.stop), 9, 4)


def test_a_nested_division_never_gets_another_ones_result():
    def inner(outer):
        return [
            outer.start + i for part in threads.divide(lambda p: p, 2, 2) for i in range(2)[part]
        ]

    with threads.crew():
        found = threads.divide(lambda part: inner(part)[: part.stop - part.start], 2, 2)
    assert [i for part in found for i in part] == [0, 1]
