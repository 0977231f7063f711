"""`shoal check` passes right packages, and names each planted mistake with its cause."""

import re
from functools import cache
from typing import NamedTuple

import pytest
from students import first_line, judge, not_right

from shoal.course.check.catalog import CHECKS


class Mistake(NamedTuple):
    function: str
    cause: str  # a pattern
    old: str
    new: str


def mistakes(function, old, *changes):
    return [Mistake(function, cause, old, new) for cause, new in changes]


MISTAKES = [
    *mistakes(
        "softmax_loss",
        "return loss / n, p / n",
        ("^loss is .*1/N missing.* Right: dx", "return loss, p / n"),
        ("^dx at .*1/N missing.* Right: loss", "return loss / n, p"),
        (r"^loss is .*\(dx differs too\).*1/N missing", "return loss, p"),
        ("number of classes", "return loss / n, p / x.shape[1]"),
        ("natural one", "return loss / n / np.log(10), p / n"),
    ),
    *mistakes(
        "softmax_loss",
        "e = np.exp(x - x.max(axis=1, keepdims=True))",
        ("largest score subtracted", "e = np.exp(x)"),
        ("input x in place", "x -= x.max(axis=1, keepdims=True); e = np.exp(x)"),
    ),
    Mistake("svm_loss", "correct class counted", "margins.sum() / len(x),", "margins.sum()/7+1,"),
    Mistake("svm_loss", "correct class's own term", "-dx.sum(axis=1)", "0"),
    *mistakes(
        "softmax_loss_vectorized",
        "X.T @ p / n + 2 * W * reg",
        ("dW at .*1/N missing", "X.T @ p + 2 * W * reg"),
        ("dW at .*reg term is halved", "X.T @ p / n + W * reg"),
        ("dW at .*reg term is doubled", "X.T @ p / n + 4 * W * reg"),
        ("dW at .*reg term missing", "X.T @ p / n"),
        ("dW at .*divided by N", "(X.T @ p + 2 * W * reg) / n"),
        ("transposed", "(X.T @ p / n + 2 * W * reg).T"),
    ),
    Mistake("softmax_loss_naive", "largest score subtracted", "scores -= scores.max()", "pass"),
    *mistakes(
        "svm_loss_vectorized",
        "margins.sum(1).mean() + reg * np.sum(W * W)",
        ("loss is .*1/N missing", "margins.sum() + reg * np.sum(W * W)"),
        ("loss is .*mean in place of a sum", "margins.mean() + reg * np.sum(W * W)"),
        ("loss is .*reg term is halved", "margins.sum(1).mean() + 0.5 * reg * np.sum(W * W)"),
        ("loss is .*reg term missing", "margins.sum(1).mean()"),
    ),
    Mistake("TwoLayerNet.loss", "loss is .*doubled", "loss += 0.5 * self.reg", "loss += self.reg"),
    Mistake("TwoLayerNet.loss", r"W2'\] at .*reg term missing", "dW2 + self.reg * W2", "dW2"),
    Mistake("TwoLayerNet.loss", r"b1'\] at .*to the biases", ": db1,", ": db1 + self.reg * b1,"),
    Mistake("FullyConnectedNet.loss", "to the biases", ' if key[0] == "W"]', "]"),
    Mistake("FullyConnectedNet.loss", "loss is .*halved", "self.reg / 2", "self.reg / 4"),
    Mistake("TwoLayerNet.__init__", "biases zero", "np.zeros(hidden_dim)", "np.ones(hidden_dim)"),
    Mistake(
        "TwoLayerNet.__init__", "b2.*one axis", "zeros(num_classes)", "zeros((1, num_classes))"
    ),
    Mistake("FullyConnectedNet.__init__", "weight_scale", "(0, weight_scale,", "(0, 1,"),
    *mistakes(
        "compute_distances_two_loops",
        "np.sqrt(np.sum((X[i].astype(float) - self.X_train[j]) ** 2))",
        ("uint8 arithmetic wraps", "np.sqrt(np.sum((X[i] - self.X_train[j]) ** 2))"),
        ("uint8 arithmetic wraps", "np.linalg.norm(np.uint8(X[i]) - np.uint8(self.X_train[j]))"),
        ("square root missing", "np.sum((X[i].astype(float) - self.X_train[j]) ** 2)"),
        ("mean over the features", "np.sqrt(np.mean((X[i] * 1.0 - self.X_train[j]) ** 2))"),
    ),
    Mistake("compute_distances_one_loop", "uint8", "x in X.astype(float)", "x in X"),
    Mistake("compute_distances_one_loop", "L1", "- x, axis=1", "- x, 1, axis=1"),
    Mistake("compute_distances_no_loops", "root", "np.sqrt(np.maximum(squares, 0))", "squares"),
    Mistake("compute_distances_no_loops", "uint8", "X.astype(float), self", "X, self"),
    Mistake(
        "predict_labels",
        "a tie goes to the larger label",
        "votes.argmax()",
        "np.flatnonzero(votes == votes.max())[-1]",
    ),
    Mistake("predict_labels", "farthest", "np.argsort(row)", "np.argsort(-row)"),
    Mistake("predict_labels", "k ignored", "[:k]", "[:1]"),
    Mistake("affine_forward", "bias left out", "@ w + b", "@ w"),
    Mistake("affine_backward", r"dx has shape \(7, 12\).*reshaped", ".reshape(x.shape)", ""),
    *mistakes(
        "affine_backward",
        "dout.sum(axis=0)",
        ("db at .*mean in place of a sum", "dout.mean(axis=0)"),
        ("extra axis", "dout.sum(axis=0, keepdims=True)"),
        ("wrong axis", "dout.sum(axis=1)"),
    ),
    Mistake("relu_forward", "input x in place", "np.maximum(x, 0)", "np.maximum(x, 0, out=x)"),
    *mistakes(
        "relu_backward",
        "dx = dout * (cache > 0)",
        ("input dout in place", "dx = dout; dx[cache <= 0] = 0"),
        ("input x in place", "cache[:] = cache > 0; dx = cache * dout"),
        ("mask come from dout", "dx = np.maximum(dout, 0)"),
    ),
    Mistake("sgd", "wrong sign", "w -= config", "w += config"),
    Mistake("sgd_momentum", "state is not kept", 'config["velocity"] = v', "pass"),
    Mistake("sgd_momentum", "state is not kept", 'config.get("velocity", np.zeros_like(w))', "0"),
    Mistake("rmsprop", "state is not kept", 'config["cache"] = cache', "pass"),
    Mistake("rmsprop", "outside the root", "(np.sqrt(cache) + config", "np.sqrt(cache + config"),
    *mistakes(
        "adam",
        't = config["t"] = config.get("t", 0) + 1',
        ("t is counted late", 't = config.get("t", 0); config["t"] = t + 1'),
        (r"config\['t'\] is 3.*state is not kept", 't = config.get("t", 0) + 1'),
    ),
    Mistake("adam", r"config\['m'\].*state is not kept", 'm = config["m"] =', "m ="),
    *mistakes(
        "adam",
        "m, v = m / (1 - b1**t), v / (1 - b2**t)",
        ("bias correction missing", "pass"),
        ("is m's bias correction missing", "v = v / (1 - b2**t)"),
        ("is v's bias correction missing", "m = m / (1 - b1**t)"),
    ),
    Mistake(
        "rmsprop", "is learning_rate read", 'config["learning_rate"] * dw / (', "0.01 * dw / ("
    ),
    Mistake("rmsprop", "is decay_rate read", 'config["decay_rate"]', "0.99"),
    Mistake("LinearClassifier.train", "wrong sign", "self.W -=", "self.W +="),
    Mistake("LinearClassifier.train", "same indices", "y[batch]", "y[:batch_size]"),
    Mistake("LinearClassifier.train", "drawn anew", "choice(len(X),", "choice(batch_size,"),
    Mistake("LinearClassifier.predict", "lowest score", "self.W).argmax", "self.W).argmin"),
]


def round_of(mistake):
    """To save time, one package holds the first mistake of each function, another the second..."""
    return [each for each in MISTAKES if each.function == mistake.function].index(mistake)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    @cache
    def judge_round(number):
        planted = [mistake for mistake in MISTAKES if round_of(mistake) == number]
        results = judge(tmp_path_factory.mktemp("round"), edits=[(m.old, m.new) for m in planted])
        return planted, results

    return judge_round


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda m: f"{m.function}-{round_of(m)}")
def test_a_planted_mistake_is_named_with_its_cause(mistake, judged):
    result = judged(round_of(mistake))[1][mistake.function]
    assert result.status == "wrong", result.hint
    assert re.search(mistake.cause, result.hint), result.hint


@pytest.mark.parametrize("number", sorted(set(map(round_of, MISTAKES))))
def test_only_the_functions_with_mistakes_are_blamed(number, judged):
    planted, results = judged(number)
    assert not_right(results) == {mistake.function: "wrong" for mistake in planted}


@pytest.mark.parametrize(("style", "count"), [("plain", 26), ("unusual", 23), ("single", 18)])
def test_a_right_package_passes_however_it_is_written(style, count, tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.course.check.judging.SLOW_SHARE", float("inf"))
    results = judge(tmp_path, style)
    assert len(results) == count
    assert [result for result in results.values() if result.status != "right" or result.hint] == []


def test_a_starter_is_not_written_and_nothing_in_it_is_wrong(tmp_path):
    results = judge(tmp_path, "starter")
    assert results.pop("sgd").status == "right"  # it is given
    assert not_right(results) == dict.fromkeys(results, "not written")
    assert results["softmax_loss_naive"].hint == "Still to write: dW."
    assert "affine_forward" in results["affine_relu_forward"].hint


def test_the_hint_names_the_callee_that_is_at_fault_whatever_the_caches_hold(tmp_path):
    edits = [("sum(dout)", "sum(dout) / len(dout)"), ("/ y.size", "")]
    results = judge(tmp_path, "unusual", edits)
    assert not_right(results) == {
        "affine_backward": "wrong",
        "softmax_loss": "wrong",
    }
    assert results["affine_relu_backward"].hint.endswith("on: affine_backward (wrong).")
    assert results["softmax_loss_vectorized"].hint.endswith("on: softmax_loss (wrong).")
    assert "affine_backward (wrong), softmax_loss (wrong)" in results["TwoLayerNet.loss"].hint
    assert results["affine_relu_forward"].hint == ""


def test_a_backward_pass_is_not_called_wrong_for_want_of_its_cache(tmp_path):
    results = judge(tmp_path, "single", [("gate = np.float32(x > 0)", "gate = 1 / 0")])
    assert not_right(results) == {"relu_forward": "error", "relu_backward": "error"}
    assert results["relu_backward"].hint == "It cannot be judged without relu_forward (error)."


def test_what_is_right_but_slow_or_fragile_gets_a_remark(tmp_path):
    # One form runs the loops ten times, and the other's loops sleep: both are far beyond any noise.
    slow = "return [softmax_loss_naive(W, X, y, reg) for _ in range(10)][0]"
    edits = [
        first_line("softmax_loss_vectorized(W, X, y, reg)", slow),
        first_line("svm_loss_naive(W, X, y, reg)", "__import__('time').sleep(0.1)"),
        first_line("rmsprop(w, dw, config=None)", "config = dict(config)"),
        ("x.max(axis=1, keepdims=True)", "x.max()"),
        ("np.maximum(squares, 0)", "squares"),
    ]
    results = judge(tmp_path, edits=edits)
    assert not_right(results) == {}
    assert "no faster than softmax_loss_naive" in results["softmax_loss_vectorized"].hint
    assert results["svm_loss_vectorized"].hint == ""
    assert "dict that it passed in" in results["rmsprop"].hint
    assert "each row's" in results["softmax_loss"].hint
    assert "below zero under the root" in results["compute_distances_no_loops"].hint


def test_another_remark_does_not_hide_that_a_form_is_slow(tmp_path):
    edits = [
        first_line("compute_distances_no_loops(self, X)", "__import__('time').sleep(0.2)"),
        ("np.maximum(squares, 0)", "squares"),
    ]
    result = judge(tmp_path, edits=edits)["compute_distances_no_loops"]
    assert result.status == "right"
    assert re.search("below zero under the root.*no faster than", result.hint), result.hint


def test_a_debugger_left_in_the_code_is_named(tmp_path):
    edits = [first_line("svm_loss(x, y)", "import pdb; pdb.set_trace()")]
    assert judge(tmp_path, edits=edits)["svm_loss"].hint.startswith("It stops in the debugger (")


def test_each_function_comes_after_those_that_it_depends_on():
    names = [check.name for check in CHECKS]
    for i, check in enumerate(CHECKS):
        assert {*check.calls, check.forward} - {None} <= set(names[:i])
