"""Sweeps in other processes: a real Dask cluster on the loopback address, and joblib's own."""

import json

import pytest
from helpers import blobs
from joblib import parallel_config
from numpy.testing import assert_array_equal

from shoal import KNNClassifier, NetClassifier, Sweep

distributed = pytest.importorskip("distributed", reason="needs the [cluster] extra")
pytestmark = pytest.mark.filterwarnings("ignore")  # Dask's own

X, y = blobs(n=1500, width=200, spread=0.15)
GRID = {"hidden": [8, 16, 24], "learning_rate": [1e-3, 1e-2, 3e-2]}


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    eager = {"distributed.scheduler.active-memory-manager.interval": "20ms"}
    with (
        pytest.importorskip("dask").config.set(eager),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
    ):
        yield cluster


def scores(estimator=None, grid=GRID):
    sweep = Sweep(estimator or NetClassifier(epochs=3), grid, cv=3, halving=True).fit(X, y)
    return sweep.cv_results_["mean_test_score"]


def test_a_cluster_gives_the_local_results_and_gets_the_data_once(cluster, monkeypatch):
    sent, scatter = [], distributed.Client.scatter

    def counted(client, data, **options):
        sent.append(distributed.protocol.pickle.dumps(data))
        return scatter(client, data, **options)

    monkeypatch.setattr(distributed.Client, "scatter", counted)
    with distributed.Client(cluster) as client, parallel_config(backend="dask"):
        remote = scores()
        assert client.amm.running()
        tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
        between = client.run(
            lambda dask_worker: sum(t["total"] for t in dask_worker.transfer_incoming_log)
        )
    assert_array_equal(remote, scores())
    assert min(tasks.values()) > 0
    assert sum(len(data) > X.nbytes / 2 for data in sent) == 1
    assert max(between.values()) < 1.5 * X.nbytes


def test_knn_runs_on_a_cluster_too(cluster):
    with distributed.Client(cluster), parallel_config(backend="dask"):
        remote = scores(KNNClassifier(), {"n_neighbors": [1, 9]})
    assert_array_equal(remote, scores(KNNClassifier(), {"n_neighbors": [1, 9]}))


def test_the_command_takes_a_schedulers_address(cluster, shoal):
    command = "tune", "--grid", "hidden=8,16", "--json"
    runs = [shoal(*command, *more) for more in (["--scheduler", cluster.scheduler_address], [])]
    remote, local = (json.loads(out)["results"][0]["trials"] for _, out, _ in runs)
    assert remote == local


def test_a_backend_that_returns_results_all_at_once_works():
    with parallel_config(backend="multiprocessing", n_jobs=2):
        remote = scores()
    assert_array_equal(remote, scores())
