"""The command line beside scripts that do the same work, each in a new process."""

import csv
import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas
from sklearn.metrics import average_precision_score
from sklearn.neural_network import MLPClassifier

from benchmarks import footprint
from benchmarks.auditing import planted
from benchmarks.contest import Contest, Run, pytorch
from benchmarks.speed import floats
from benchmarks.wide import Labelled, as_good, clusters, grey, some_steps
from shoal import Dataset, NetClassifier, save_model


def save(folder: Path, name: str, data: Labelled) -> str:
    X, y = data
    if name.endswith(".csv"):
        table = pandas.DataFrame(X.reshape(len(X), -1)).add_prefix("x").assign(label=y)
        table.to_csv(folder / name, index=False)
    else:
        np.savez(folder / name, X=X, y=y)
    return name


def command(folder: Path, *arguments: object) -> Run:
    return lambda: footprint.run(footprint.command(*arguments), folder).output


def script(folder: Path, name: str, *arguments: object) -> Run:
    code = f"sys.path.append({str(Path(__file__).parents[1])!r})\n"
    code += f"from benchmarks.scripts import {name}\n{name}(*{arguments!r})"
    return lambda: footprint.run(code, folder).output


def tune(
    folder: Path, file: str, model: str, grid: dict[str, list], peers: dict[str, Run]
) -> tuple[Run, dict[str, Run], Callable[[str, str], str]]:
    def check(ours: str, theirs: str) -> str:
        found = json.loads(ours)
        rows = found["data"]["rows"]["test"]
        return as_good(found["results"][0]["test_accuracy"], float(theirs), rows / 2)  # two splits

    axes = [f"--grid={name}={','.join(map(str, values))}" for name, values in grid.items()]
    options = "--model", model, *axes, "--out", "run", "--overwrite", "--json"
    return command(folder, "tune", file, *options), peers, check


def tune_knn(folder: Path, name: str, data: Labelled, ks: list[int]) -> tuple:
    file = save(folder, name, data)
    peers = {
        "faiss": script(folder, "tune_knn_with_faiss", file, ks),
        "scikit-learn": script(folder, "tune_knn_with_scikit_learn", file, ks),
    }
    return tune(folder, file, "knn", {"n_neighbors": ks}, peers)


def tune_net(folder: Path, name: str, data: Labelled, model: str, rates: list[float]) -> tuple:
    file, hidden = save(folder, name, data), (256,) if model == "net" else ()
    peers = pytorch(
        lambda bfloat16: script(folder, "tune_with_pytorch", file, hidden, rates, 5, bfloat16)(),
        partial(some_steps, floats(data[0]), data[1], hidden, 256),
    )
    grid = {"learning_rate": rates, "epochs": [5], "batch_size": [256], "scaling": ["global"]}
    return tune(folder, file, model, grid, peers)


def save_models(folder: Path, ours: np.ndarray, theirs: np.ndarray, labels: np.ndarray) -> None:
    """A net of 256 hidden units for each side."""
    save_model(NetClassifier().fit(ours, labels), folder / "model.safetensors")
    with warnings.catch_warnings(action="ignore"):
        peer = MLPClassifier(256, max_iter=10, random_state=0).fit(theirs, labels)
    joblib.dump(peer, folder / "model.joblib")


def save_photo_models(folder: Path, data: Dataset) -> None:
    X, labels = data.X_train[:5000], data.classes[data.y_train[:5000]]
    save_models(folder, X, floats(X) / 255 - 0.5, labels)


def predict(folder: Path, path: str, count: int) -> tuple:
    def check(ours: str, theirs: str) -> str:
        a, b = ([row["label"] for row in csv.DictReader(t.splitlines())] for t in (ours, theirs))
        assert len(a) == len(b) == count
        assert count == 1 or np.mean(np.equal(a, b)) > 0.7
        return ""

    peers = {"scikit-learn": script(folder, "predict", path)}
    return command(folder, "predict", "model.safetensors", path), peers, check


def predict_rows(folder: Path, data: Dataset, photos: Path) -> tuple:
    X, y = clusters(105_000, 384, spread=5)
    save_models(folder, X[:5000], X[:5000], y[:5000])
    np.save(folder / "rows.npy", X[5000:])
    return predict(folder, "rows.npy", 100_000)


def predict_photo(folder: Path, data: Dataset, photos: Path) -> tuple:
    save_photo_models(folder, data)
    return predict(folder, str(min(photos.glob("*/*.jpg"))), 1)


def start_up(folder: Path, data: Dataset, photos: Path) -> Contest:
    ours, _, _ = predict_photo(folder, data, photos)

    def check(output: str, _: str) -> str:
        assert next(csv.DictReader(output.splitlines()))["label"] in data.classes
        return "both in a new process"

    peers = {"`import sklearn.base`": lambda: footprint.run("import sklearn.base", folder).output}
    return Contest("`shoal predict`, one photo, a net on pixels", ours, peers, check)


def evaluate(folder: Path, data: Dataset, photos: Path) -> tuple:
    save_photo_models(folder, data)
    ours = command(folder, "evaluate", "model.safetensors", photos, "--json")
    peers = {"scikit-learn": script(folder, "evaluate", str(photos))}
    return ours, peers, lambda a, b: as_good(json.loads(a)["accuracy"], float(b), 10_000)


def audit(folder: Path, name: str, data: Labelled) -> tuple:
    X, y = data
    given = planted(X, y, similar=False, seed=0)
    file = save(folder, name, (X, given))

    def check(_: str, theirs: str) -> str:
        doubts = pandas.read_csv(folder / "run/rows.csv")["doubt"], np.array(theirs.split(), float)
        a, b = (average_precision_score(given != y, doubt) for doubt in doubts)
        assert a > b - 0.05, (a, b)
        return f"average precision {a:.3f}, the peer {b:.3f}"

    ours = command(folder, "audit", file, "--out", "run", "--overwrite")
    return ours, {"cleanlab": script(folder, "audit", file)}, check


def probe(folder: Path, data: Dataset, photos: Path) -> tuple:
    file = str(embeddings_file(photos))

    def check(ours: str, theirs: str) -> str:
        pairs = zip(json.loads(ours)["results"], theirs.split(), strict=True)
        return "; ".join(f"{a['model']} {as_good(a['accuracy'], float(b), 5000)}" for a, b in pairs)

    peers = {"faiss and scikit-learn": script(folder, "probe", file)}
    return command(folder, "probe", file, "--json"), peers, check


def embeddings_file(photos: Path) -> Path:
    return photos.parents[1] / "cifar10-embeddings.npz"


def embeddings(photos: Path) -> Labelled:
    with np.load(embeddings_file(photos)) as file:
        return file["x_train"], file["y_train"].astype(int)


def flattened(data: Dataset, count: int) -> Labelled:
    return data.X_train[:count].reshape(count, -1), data.y_train[:count]


RATES = [1e-3, 3e-3, 1e-2]
CASES: dict[str, tuple[str, Callable[[Path, Dataset, Path], tuple]]] = {
    "X1": (
        "`tune` kNN, a CSV file of 200 x 16",
        lambda f, d, _: tune_knn(f, "t.csv", clusters(200, 16, 2, 2), [1, 5, 20]),
    ),
    "X2": (
        "`tune` kNN, 50,000 x 384, k = 1 to 200",
        lambda f, d, _: tune_knn(f, "t.npz", clusters(50_000, 384, spread=6), [1, 10, 200]),
    ),
    "X3": (
        "`tune` kNN, 20,000 colour images",
        lambda f, d, _: tune_knn(f, "t.npz", flattened(d, 20_000), [1, 10]),
    ),
    "X4": (
        "`tune` softmax, a CSV file of 22,000 grey images",
        lambda f, d, _: tune_net(f, "t.csv", (grey(d), d.y_train[:22_000]), "softmax", RATES),
    ),
    "X5": (
        "`tune` a net, 500,000 x 16, 2 classes",
        lambda f, d, _: tune_net(f, "t.npz", clusters(500_000, 16, 2, 2), "net", RATES),
    ),
    "X6": (
        "`tune` a net, 30,000 x 384, 1,000 classes",
        lambda f, d, _: tune_net(f, "t.npz", clusters(30_000, 384, 1000, 8), "net", RATES),
    ),
    "X7": ("`predict` 100,000 x 384", predict_rows),
    "X8": ("`predict` one photo", predict_photo),
    "X9": ("`evaluate` on 10,000 photos", evaluate),
    "X10": (
        "`audit` a CSV file of 300 x 12",
        lambda f, d, _: audit(f, "t.csv", clusters(300, 12, 3, 4)),
    ),
    "X11": ("`audit` 20,000 embeddings", lambda f, d, p: audit(f, "t.npz", embeddings(p))),
    "X12": ("`probe` 20,000 embeddings", probe),
}


def contest(key: str, scratch: Path, data: Dataset, photos: Path) -> Contest:
    work, build = CASES[key]
    return Contest(work, *build(scratch, data, photos))
