"""However the arrays are spread over files, the figures are those of one file for each model."""

import json
from pathlib import Path

import numpy as np
import pytest

RNG = np.random.default_rng(0)
Y = {"train": RNG.permutation(60) % 3, "test": RNG.permutation(45) % 3}
X = {
    model: {part: signal * np.eye(3, 5)[y] + RNG.normal(size=(len(y), 5)) for part, y in Y.items()}
    for model, signal in (("vit16", 2), ("vit32", 0.5))
}


def save(name, *array, **arrays):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (np.savez if arrays else np.save)(name, *array, **arrays)


def probed(shoal, *arguments):
    status, out, err = shoal("probe", *map(str, arguments), "--json")
    assert status == 0, err
    results = json.loads(out)["results"]
    return [Path(line.pop("data")).as_posix() for line in results][::2], results


def expected(shoal, parts=("train", "test")):
    for model in X:
        inputs = {f"x_{part}": X[model][part] for part in parts}
        save(f"whole/{model}.npz", **inputs, **{f"y_{part}": Y[part] for part in parts})
    return probed(shoal, "whole/vit16.npz", "whole/vit32.npz")[1]


@pytest.mark.parametrize(
    ("inputs", "labels"),
    [
        ("e/{model}_{part}.npz", None),
        ("e/{part}-{model}.npz", None),
        ("e/{part}/{model}.npz", None),
        ("e/{model}_{part}.npy", "e/y_{part}.npy"),
        ("e/{model}_{part}_features.npy", "e/{model}_{part}_labels.npy"),
        ("e/{part}/{model}.npy", "e/{part}/labels.npy"),
    ],
)
def test_a_models_splits_are_put_together(shoal, inputs, labels):
    for model in X:
        for part in Y:
            order = slice(None, None, -1 if model == "vit32" and "model" in (labels or "") else 1)
            x, y = X[model][part][order], Y[part][order]
            if labels:
                save(inputs.format(model=model, part=part), x)
                save(labels.format(model=model, part=part), y)
            else:
                save(inputs.format(model=model, part=part), features=x, labels=y)
    names = [inputs.format(model=model, part="{train,test}") for model in X]
    figures = expected(shoal)
    for arguments in (["e"], sorted(Path("e").rglob("*.np?"))):
        assert probed(shoal, *arguments) == (names, figures)
    assert probed(shoal, inputs.format(model="vit32", part="train")) == (names[1:], figures[2:])


def test_two_splits_are_not_two_models_unless_each_has_its_own_splits(shoal):
    for part in Y:
        save(f"{part}.npz", X=X["vit16"][part], y=Y[part])
    figures = expected(shoal)
    assert probed(shoal, "train.npz", "test.npz") == (["{train,test}.npz"], figures[:2])
    Path("whole/vit16.npz").replace("train.npz")
    Path("whole/vit32.npz").replace("test.npz")
    assert probed(shoal, "train.npz", "test.npz") == (["train.npz", "test.npz"], figures)


def test_models_share_the_labels_and_the_splits_beside_them(shoal):
    names = ["e/features.npy", "e/random.npy"]
    for name, model in zip(names, X, strict=True):
        save(name, np.concatenate(list(X[model].values())))
    save("e/labels.npy", np.concatenate(list(Y.values())))
    save("e/split.npy", np.repeat(list(Y), [60, 45]))
    figures = expected(shoal)
    for arguments in (names, [*names, "e/labels.npy", "e/split.npy"], ["e"]):
        assert probed(shoal, *arguments) == (names, figures)
    Path("e/labels.npy").replace("e/fine.npy")
    assert probed(shoal, *names, "--label", "fine") == (names, figures)


def test_an_array_beside_its_test_split_is_the_training_split(shoal):
    for part, ending in (("train", ""), ("test", "_test")):
        save(f"X{ending}.npy", X["vit16"][part])
        save(f"y{ending}.npy", Y[part])
    figures = expected(shoal)[:2]
    for arguments in (["X.npy"], ["X_test.npy"], ["X.npy", "y.npy", "X_test.npy", "y_test.npy"]):
        assert probed(shoal, *arguments) == (["X.npy"], figures)


def test_a_folder_of_shards_is_one_model(shoal):
    x, y = X["vit16"], Y["train"]
    save("e/train_0.npz", X=x["train"][:20], y=y[:20])
    save("e/train_1.npz", X=x["train"][20:], y=y[20:])
    save("e/test_0.npz", X=x["test"], y=Y["test"])
    assert probed(shoal, "e") == (["e"], expected(shoal)[:2])


@pytest.mark.parametrize(
    ("saved", "typed", "said"),
    [
        ("a.npy", "a.npy", "a.npy has no labels beside it"),
        ("a.npy b.npy b_labels.npy", "a.npy", "a.npy has no labels beside it"),
        ("a.npy labels.npy", "labels.npy", "no embeddings in labels.npy"),
        ("a.npy old_labels.npy new_labels.npy", "a.npy", "--label new_labels"),
        ("train_50k.npz test_10k.npz", "train_50k.npz test_10k.npz", "name them alike"),
        ("a.npz a_test.npz", "a.npz a_test.npz", "name them alike"),
        ("train_0.npz train_1.npz", "train_0.npz train_1.npz", "could be shards"),
        ("a.npz", "a.npz --shots 1 5 10", "write --shots 1,5,10"),
        ("a.npz", "--shots 1, 5 a.npz", "write --shots 1,5"),
    ],
)
def test_what_is_unclear_is_refused_with_the_way_out(shoal, saved, typed, said):
    x, y = X["vit16"]["train"], Y["train"]
    for name in saved.split():
        if name.endswith(".npz"):
            save(name, X=x, y=y)
        else:
            save(name, y if "labels" in name else x)
    status, out, err = shoal("probe", *typed.split())
    assert (status, out) == (2, "")
    assert said in err
