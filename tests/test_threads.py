import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from shoal import KNNClassifier, limit_threads
from shoal.compute import limits
from shoal.compute.accelerate import Accelerate
from shoal.compute.blocks import blocks
from shoal.compute.divide import divide, thread_pool
from shoal.compute.threads import map_threads, stop_if_abandoned, sum_threads, thread_count


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def threads_used():
    return set(map_threads(lambda _: threading.get_ident(), range(50)))


class PerThreadBlas(threading.local):
    """Like MKL, whose limit binds only the thread that sets it."""

    internal_api, num_threads = "mkl", 16

    def set_num_threads(self, count):
        self.num_threads = count


def test_a_limit_binds_blas_and_our_own_threads_and_is_restored_after_an_error():
    before = blas_threads()
    with pytest.raises(KeyError), limit_threads(1):  # noqa: PT012
        assert set(blas_threads()) <= {1}
        assert threads_used() == {threading.get_ident()}
        raise KeyError
    assert blas_threads() == before


def test_a_cpu_quota_binds_blas_and_our_own_threads(monkeypatch):
    monkeypatch.setattr(limits, "usable_cores", lambda: 1)
    assert threads_used() == {threading.get_ident()}
    with limit_threads():
        assert set(blas_threads()) <= {1}


def test_a_limit_set_through_threadpoolctl_holds_even_inside_ours():
    if not (before := blas_threads()):
        pytest.skip("this BLAS has no thread control")
    with limit_threads(2), threadpool_limits(1):
        for _ in range(2):
            assert threads_used() == {threading.get_ident()}
            assert set(blas_threads()) == {1}
    assert blas_threads() == before


def test_limits_that_end_out_of_order_restore_the_original():
    before = blas_threads()
    first, second = limit_threads(1), limit_threads(1)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert thread_count() == 1
    second.__exit__(None, None, None)
    assert blas_threads() == before


def test_predicting_from_a_pool_of_threads_gives_blas_its_threads_back():
    X = np.random.default_rng(0).random((600, 300), np.float32)
    knn, before = KNNClassifier().fit(X, np.arange(600) % 3), blas_threads()
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(knn.predict, [X[:400]] * 24))
        assert blas_threads() == before
    assert all(np.array_equal(each, found[0]) for each in found)


def test_a_blas_with_a_limit_per_thread_is_limited_in_every_thread(sixteen_cores, monkeypatch):
    blas = PerThreadBlas()
    monkeypatch.setattr(limits, "_loaded_blas", lambda: [blas])
    assert set(map_threads(lambda _: blas.num_threads, range(50))) == {1}
    with thread_pool():
        assert divide(lambda _: blas.num_threads, 16, 16) == [1] * 16
    assert blas.num_threads == 16


class ApplesSwitch(threading.local):
    single_threaded = 0

    def BLASGetThreading(self):
        return self.single_threaded

    def BLASSetThreading(self, value):
        self.single_threaded = value


def test_any_limit_turns_accelerates_threads_off_and_leaves_us_ours(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(limits, "usable_cores", lambda: 8)
    blas = Accelerate(switch := ApplesSwitch())
    monkeypatch.setattr(limits, "_loaded_blas", lambda: [blas])
    with limit_threads(3):
        assert (switch.single_threaded, thread_count()) == (1, 3)
    assert set(map_threads(lambda _: switch.single_threaded, range(50))) == {1}
    assert (switch.single_threaded, thread_count()) == (0, 8)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_forked_during_predictions_predicts_with_all_its_threads():
    program = """
import os, signal, threading, numpy as np, shoal, threadpoolctl
X = np.random.default_rng(0).random((300, 64), "f4")
knn = shoal.KNNClassifier().fit(X, np.arange(300) % 3)
expected = knn.predict(X)
counts = lambda: [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
before, done = counts(), threading.Event()
def predict():
    while not done.is_set():
        knn.predict(X[:3])
threads = [threading.Thread(target=predict) for _ in range(3)]
[thread.start() for thread in threads]
failed = 0
for _ in range(40):
    if (child := os.fork()) == 0:
        signal.alarm(10)
        os._exit(not (np.array_equal(knn.predict(X), expected) and counts() == before))
    if failed := os.waitpid(child, 0)[1]:
        break
done.set()
raise SystemExit(bool(failed))
"""
    assert subprocess.run([sys.executable, "-W", "ignore", "-c", program]).returncode == 0


def test_nested_work_spreads_over_the_idle_threads_and_no_more(sixteen_cores):
    threads, enough = set(), threading.Event()

    def inner(item):
        threads.add(threading.get_ident())
        if len(threads) > 8:
            enough.set()
        assert enough.wait(20)
        return item

    found = map_threads(lambda i: map_threads(inner, range(40 * i, 40 * i + 40)), range(2))
    assert found == [[*range(40)], [*range(40, 80)]]
    assert len(threads) <= 16


def test_an_error_stops_the_other_items_and_is_the_one_raised(sixteen_cores):
    def work(item):
        if item == 3:
            raise KeyError(item)
        while True:
            stop_if_abandoned()
            time.sleep(0.001)

    before = threading.active_count()
    with pytest.raises(KeyError):
        map_threads(lambda i: map_threads(work, [2 * i + 1, 0]), range(2))
    assert threading.active_count() == before


def test_a_sum_rounds_as_on_one_thread(sixteen_cores):
    terms = np.random.default_rng(0).lognormal(0, 9, (60, 50)).astype(np.float32)

    def slow_first(i):
        time.sleep(0.002 * (i % 3 == 0))
        return terms[i]

    total = sum_threads(slow_first, range(60), np.zeros(50, np.float32))
    assert np.array_equal(total, sum(terms))


@pytest.mark.parametrize(("count", "size"), [(0, 3), (1, 0), (10, 3), (9, 3), (5, 100)])
def test_blocks_cover_everything_once(count, size):
    parts = [range(count)[block] for block in blocks(count, size)]
    assert [i for part in parts for i in part] == list(range(count))
    assert all(1 <= len(part) <= max(size, 1) for part in parts)


def test_a_division_returns_the_parts_in_order_and_passes_errors_on():
    with thread_pool():
        parts = divide(lambda part: range(9)[part], 9, 4)
        assert [i for part in parts for i in part] == [*range(9)]
        with pytest.raises(ZeroDivisionError):
            divide(lambda part: 1 / (9 - part.stop), 9, 4)


def test_a_nested_division_never_gets_another_ones_result():
    def inner(outer):
        return [outer.start + i for part in divide(lambda p: p, 2, 2) for i in range(2)[part]]

    with thread_pool():
        found = divide(lambda part: inner(part)[: part.stop - part.start], 2, 2)
    assert [i for part in found for i in part] == [0, 1]


def test_nested_work_is_freed_when_it_ends(sixteen_cores):
    def outer(_):
        block = np.zeros(1)
        map_threads(lambda i: block + i, range(4))
        return weakref.ref(block)

    alive = []

    def outer_then_look(item):
        alive.append(outer(item))
        return sum(reference() is not None for reference in list(alive))

    assert max(map_threads(outer_then_look, range(200), most=2)) <= 4
