"""`shoal course`: what it finds, and that it says no more than it found."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

from shoal.course.walkthrough import Lesson, improvements, training_claims
from shoal.course.walkthrough.features import direction_histograms, hog_versions
from shoal.course.walkthrough.findings import Accuracies, Findings, noise
from shoal.course.walkthrough.lesson import timed
from shoal.progress import no_tasks
from shoal.report.sections import grid_pictures
from shoal.tuning.grid import changed_settings


@pytest.fixture
def lesson(digits):
    return Lesson(digits, 0, no_tasks)


def test_the_course_on_the_digits_meets_every_expectation(shoal):
    _, out, messages = shoal("course", "--json")
    found = json.loads(out)
    names = [check["name"] for check in found["checks"]]
    passed = sum(check["passed"] is True for check in found["checks"])
    assert [check["name"] for check in found["checks"] if check["passed"] is False] == []
    assert passed > 25
    assert f"{passed} of {passed} results" in messages
    assert len(set(names)) == len(names)  # nothing is counted twice
    assert min(result["test_accuracy"] for result in found["results"]) > 0.9


def test_a_table_of_noise_gets_misses_and_no_talk_of_images(shoal):
    rng = np.random.default_rng(0)
    np.savez("a.npz", X=rng.standard_normal((90, 3)), y=np.arange(90) % 2)
    status, out, messages = shoal("course", "a.npz", "--out", "run")
    page = Path("run/report.html").read_text("utf-8")
    checks = json.loads(Path("run/results.json").read_text())["checks"]
    missed = sum(check["passed"] is False for check in checks)
    assert (status, out.count("MISSED"), page.count("MISSED")) == (0, missed, missed)
    assert f"Missed: {missed}" in messages
    body = page.partition("<body>")[2]
    assert (" image" in body, " pixel" in body) == (False, False)


@pytest.mark.parametrize(
    ("accuracy", "passed", "outcome", "verdict"),
    [
        (0.36, True, "met", "1 of 1 results are as the course expects."),
        (0.359, False, "MISSED by 0.1 points, within the noise of 3.0 points", "all within"),
        (0.32, False, "MISSED by 4.0 points, beyond the noise of 3.0 points", "Missed: 1."),
    ],
)
def test_any_accuracy_below_the_courses_is_a_miss(accuracy, passed, outcome, verdict):
    findings = Findings(is_cifar=True)
    assert findings.accuracy("softmax", accuracy, 1000, on_cifar=0.36)[-1] == outcome
    assert findings.checks[0]["passed"] is passed
    assert verdict in findings.verdict


def test_the_noise_is_half_of_wilsons_interval():
    low, high = binomtest(360, 1000).proportion_ci(method="wilson")
    assert noise(0.36, 1000) == pytest.approx((high - low) / 2, rel=1e-3)


def test_a_change_that_noise_could_make_is_called_so():
    findings = Findings(is_cifar=False)
    runs = {"a": Accuracies(1, 0.5), "b": Accuracies(1, 0.49), "c": Accuracies(1, 0.6)}
    gains = [row[-1] for row in findings.steps("Net", runs, 1000).rows]
    assert gains == ["", "−1.0 points, within the noise", "+11.0 points"]
    assert "within the noise" in findings.change("gap", 0.2, 0.19, False, allowance=0.03)[-1]
    assert "For 1 of those" in findings.verdict
    assert findings.change("gap", 0.2, 0.3, False, allowance=0.03)[-1] == "MISSED"


def test_the_first_call_is_not_timed(monkeypatch):
    clock, costs = [0.0], iter([100.0, 0.375, 0.25])
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    assert timed(lambda: clock.__setitem__(0, clock[0] + next(costs))) == (None, 0.25)


def test_each_net_in_the_pca_section_differs_from_the_last_in_one_setting(lesson, monkeypatch):
    settings, experiment = [], lesson.experiment

    def spy(model, grid):
        pca = changed_settings(model.pca)[1] if model.pca else None
        settings.append(model.classifier.get_params() | {"pca": pca})
        return experiment(model, grid)

    monkeypatch.setattr(lesson, "experiment", spy)
    improvements.pca_and_dropout(lesson)
    changed = [[key for key in a if a[key] != b[key]] for a, b in pairwise(settings)]
    assert changed == [["pca"], ["pca"], ["hidden"], ["dropout"]]


@pytest.mark.parametrize(
    ("loss", "shape"),
    [
        (np.linspace(2.3, 2.28, 25), "flat"),
        (np.linspace(2.3, 1.5, 25), "straight"),
        (2.3 * np.exp(-np.linspace(0, 3, 25)), "bent"),
    ],
)
def test_a_flat_curve_is_no_falling_line(loss, shape):
    assert training_claims.shape_of(loss) == shape


def test_the_loss_that_is_drawn_as_a_line_is_one(lesson):
    (picture,) = training_claims.straight_loss(lesson).pictures
    low, high = (line.get_ydata() for line in picture.figure.axes[0].lines)
    assert np.corrcoef(np.arange(len(low)), low)[0, 1] < -0.99
    assert high[-1] < low[-1] < 0.9 * low[0]


def test_the_starters_hog_is_blind_to_an_image_that_darkens_to_the_right():
    ramp = np.broadcast_to(np.arange(8.0), (1, 8, 8))
    starter, repaired, *_ = (h for _, h in hog_versions(np.concatenate([ramp, -ramp]), cells=2))
    assert (starter[0].sum(), starter[1].sum()) == (8 * 7, 0)
    assert_allclose(repaired[1], starter[0])


def test_each_gradient_falls_in_its_own_cell_and_direction():
    image = np.random.default_rng(0).random((6, 9))
    expected = np.zeros((3, 3, 18))
    dy, dx = np.gradient(image)
    for y, x in np.ndindex(image.shape):
        degrees = (np.degrees(np.arctan2(dy[y, x], dx[y, x])) + 90) % 360
        expected[y // 2, x // 3, int(degrees // 20)] += np.hypot(dy[y, x], dx[y, x])
    assert_allclose(direction_histograms(image[None], 3, centred=True)[0], expected, rtol=1e-6)


def test_a_heat_map_says_what_it_does_with_a_third_setting():
    trials = [
        {
            "params": {"hidden": hidden, "learning_rate": rate, "reg": reg},
            "val_score": 0.9 - reg / 10,
            "error": "",
            "trained": 1,
        }
        for reg, hidden, rate in np.ndindex(2, 2, 2)
    ]
    (picture,) = grid_pictures(trials, "net")
    assert "values of reg that were tried there, it shows the best" in picture.reading
    assert_allclose(picture.figure.axes[0].images[0].get_array(), 0.9)


def test_the_notebooks_switch_gives_cifar_10_its_own_settings(real_data):
    notebook = json.loads((Path(__file__).parents[2] / "examples/course.ipynb").read_text("utf-8"))
    cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    switch = f"source = {str(real_data('cifar-10-batches-bin'))!r}"
    found = {}
    exec("\n".join(cells).replace('source = "digits"', switch, 1), found)
    assert np.mean(found["softmax"].predict(found["X_val"]) == found["y_val"]) > 0.36
    assert found["solver"].best_val_acc > 0.45
