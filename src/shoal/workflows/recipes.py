"""What `shoal train` tries. A recipe depends on the data's size and shape, never on its name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shoal.compute.devices import is_ampere_or_later
from shoal.estimators import (
    HOG,
    PCA,
    ColorHistogram,
    KNNClassifier,
    LinearClassifier,
    Model,
    NetClassifier,
    Patches,
)
from shoal.estimators.features import ImageFeatures
from shoal.features.hog import hog_width
from shoal.features.patches import patches_width
from shoal.nn.cells import Sharing
from shoal.nn.network import weight_shapes
from shoal.workflows.problem import LARGE_SIDE, Problem
from shoal.workflows.usual_nets import GPU_NET, NETS, Net

MODELS = ("knn", "softmax", "svm", "net")
FILTERS = {"quick": 48, "standard": 192, "thorough": 320}
CELL_FILTERS, CELLS = {"quick": 32, "standard": 96, "thorough": 128}, 6  # for shared layers
SHARED_FROM = 400  # rows; on fewer, shared layers only take longer
PATCH_BYTES = 13 * 10**8  # for the features of all rows; their mirror images take as much again
LINEAR_AXES = {"quick": 128, "standard": 256, "thorough": 384}
# A grid shrinks until it fits into so many multiplications, down to a single setting.
GRID_BUDGET = {"quick": 0, "standard": 6e9, "thorough": 4e11}
STEP_OVERHEAD = 2e6  # of a model's step, in multiplications
# Multiplications in a linear model's pass from which its grid is smaller, and no SVM is tried.
SMALL_LINEAR, LARGE_LINEAR = 3e7, 3e8
# From here "quick" tries only the usual penalty, and stops so far short of the optimum.
HUGE_LINEAR, QUICK_TOLERANCE = 3e9, 0.1
MOST_SVM_CLASSES = 100  # it needs more passes for more
LEAST_NET_EXAMPLES = 10  # of each class, for which a large problem is worth a net's time
USUAL_REG = 0.3  # times features / rows: the penalty of a prior that spreads the scores by about 2
# Values in an image. Each shifted batch is projected anew, which for more would dwarf the net.
MOST_SHIFTED = 128 * 128 * 3
MANY_CLASSES = 100  # with more, the right score must stand out further, so the penalty is weaker
KS = (1, 3, 5, 10, 20, 50, 100, 200)


@dataclass(frozen=True)
class Recipe:
    model: str
    features: str
    estimator: Model
    grid: dict[str, Any]
    may_flip: bool = False  # if validation data speaks for it
    usual: dict[str, Any] = field(default_factory=dict)  # a setting that is known to do well
    further: dict[str, list[Any]] = field(default_factory=dict)  # values beyond the grid's edges

    @property
    def takes_embeddings(self) -> bool:
        """Whether it is for pretrained features, and has no backbone of its own."""
        return self.features == "pretrained" and not self.estimator.features

    def features_name(self, shape: tuple[int, ...]) -> str:
        """For people, given an input's shape: a table's columns are not pixels."""
        return "columns" if self.features == "pixels" and len(shape) == 1 else self.features


def ladder(problem: Problem, models: Sequence[str], features: str | None) -> list[Recipe]:
    """With no choice of features: each model on the input as it is, then the net on richer ones."""
    models = list(dict.fromkeys(models)) or _usual_models(problem, features or "pixels")
    pairs = [(model, features or "pixels") for model in models]
    if features is None and "net" in models and problem.is_image:
        pairs += [("net", "hog"), ("net", "patches")]
    return [recipe(problem, *pair) for pair in pairs]


def ladder_on_embeddings(
    problem: Problem, width: int, models: Sequence[str], with_pixels: bool
) -> list[Recipe]:
    """Each model on a backbone's embeddings, and then perhaps one on pixels to compare with."""
    vectors = replace(problem, shape=(width,), is_table=False)
    recipes = [replace(found, features="pretrained") for found in ladder(vectors, models, None)]
    if with_pixels:
        recipes.append(recipe(problem, recipes[-1].model, "pixels"))
    return recipes


def _usual_models(problem: Problem, features: str) -> list[str]:
    """The SVM takes ten times softmax's passes, and has no probabilities."""
    width = _linear_width(problem, plain(problem, "svm", features), features)
    large = problem.rows * width * problem.classes > LARGE_LINEAR
    left_out = {
        "svm": large or problem.classes > MOST_SVM_CLASSES or problem.score == "log-loss",
        "net": large and problem.rows < LEAST_NET_EXAMPLES * problem.classes,
    }
    return [model for model in MODELS if not left_out.get(model)]


def recipe(problem: Problem, model: str, features: str) -> Recipe:
    build = {"knn": _knn_recipe, "net": _net_recipe}.get(model, _linear_recipe)
    found = build(problem, Recipe(model, features, plain(problem, model, features), {}))
    found.estimator.on(problem.device)
    return found


def _knn_recipe(problem: Problem, bare: Recipe) -> Recipe:
    small = problem.rows * math.prod(problem.shape) < 1e7
    count = {"quick": 1, "standard": 3 if small else 2, "thorough": 3}[problem.effort]
    pixels = bare.features == "pixels" and problem.is_image
    if problem.is_table:
        bare.estimator.classifier.set_params(scaling="standard")
    grid = {
        "n_neighbors": [k for k in KS if k == 1 or k <= problem.rows // 8],
        "metric": ["l2", "cosine", "l1"][:count],
        "weights": ["uniform", "distance"] if pixels else ["uniform", "distance", "exp"],
    }
    further = {"n_neighbors": [k for k in (*KS, 500, 1000) if k <= problem.rows // 3]}
    return replace(bare, grid=grid, usual={"n_neighbors": 1}, further=further)


def _linear_recipe(problem: Problem, bare: Recipe) -> Recipe:
    """A path of penalties around the usual one, half a decade apart."""
    estimator, width = bare.estimator, _linear_width(problem, bare.estimator, bare.features)
    if width < _width(problem, estimator):
        estimator.pca = PCA(width, whiten=0.3, solver="sampled", random_state=problem.seed)
    estimator.classifier.set_params(scaling=_scaling(problem, bare.features))
    usual = (1 if problem.is_table else USUAL_REG * width) / problem.rows  # a table: alpha = 1
    usual *= min(MANY_CLASSES / problem.classes, 1)
    usual *= 3 if bare.model == "svm" else 1
    regs = {step: float(f"{usual * 10 ** (step / 2):.1g}") for step in range(-8, 9)}
    products = problem.rows * width * problem.classes
    if problem.effort == "quick" and products > HUGE_LINEAR:
        estimator.classifier.set_params(tolerance=QUICK_TOLERANCE)
        return replace(bare, grid={"reg": [regs[0]]}, usual={"reg": regs[0]})
    small = products < SMALL_LINEAR
    reach = 2 if small and bare.model == "softmax" and problem.effort != "quick" else 1
    grid = {"reg": [regs[step] for step in range(-reach, reach + 1)]}
    return replace(bare, grid=grid, usual={"reg": regs[0]}, further={"reg": list(regs.values())})


def _linear_width(problem: Problem, estimator: Model, features: str) -> int:
    """Many pixels are cut down to their leading axes."""
    width, axes = _width(problem, estimator), LINEAR_AXES[problem.effort]
    cut = features == "pixels" and problem.is_image and axes < width / 2
    return min(axes, problem.rows) if cut else width


def _net_recipe(problem: Problem, bare: Recipe) -> Recipe:
    estimator, pixels = bare.estimator, bare.features == "pixels" and problem.is_image
    kind = bare.features if pixels or bare.features in ("hog", "patches") else "vectors"
    net = NETS[kind][problem.effort]
    if kind == "patches" and problem.rows >= SHARED_FROM and not problem.is_thumbnail:
        net = NETS["patch cells"][problem.effort]
        size = 4 if problem.side < 3 * LARGE_SIDE else 6
        estimator.features = _patches(
            problem, CELL_FILTERS[problem.effort], size, CELLS, in_bytes=True
        )
    elif problem.is_thumbnail and problem.effort != "thorough":
        net = replace(NETS["hog"][problem.effort], hidden=(128,), rate=1e-2, dropout=0.1)
    elif pixels and problem.effort == "thorough" and problem.device != "cpu":
        fast = is_ampere_or_later(problem.device)
        net = GPU_NET if fast else replace(GPU_NET, epochs=GPU_NET.epochs // 10)
        estimator.classifier.set_params(precision="bfloat16" if fast else "auto")
    width = _width(problem, estimator)
    if 0 < net.axes < width / 2:
        width = max(min(net.axes, problem.rows // 4), 1)
        estimator.pca = PCA(width, whiten=0.7, solver="sampled", random_state=problem.seed)
    net = net.in_batches_of(problem.batch(net.batch))
    net = replace(net, epochs=problem.epochs(net.epochs, net.batch))
    if math.prod(problem.shape) <= MOST_SHIFTED:
        estimator.shift, estimator.crop = problem.side // LARGE_SIDE if net.shifts else 0, net.crop
    estimator.classifier.set_params(
        hidden=net.hidden,
        windows=net.windows,
        learning_rate=net.rate,
        reg=net.reg,
        epochs=net.epochs,
        batch_size=net.batch,
        dropout=net.dropout,
        label_smoothing=net.smoothing,
        mixup=net.mixup,
        activation=net.activation,
        batch_norm=net.batch_norm,
        scaling=_scaling(problem, bare.features),
        keep_best=False,  # the rate falls to 0, and a best epoch would flatter the score
    )
    may_flip = kind != "vectors" and problem.effort != "quick"
    return _with_net_grid(replace(bare, may_flip=may_flip), problem, net, width)


def _scaling(problem: Problem, features: str) -> str:
    """Pixels and embeddings are not scaled column by column."""
    return "standard" if problem.is_table or features in ("hog", "patches") else "global"


def plain(problem: Problem, model: str, features: str) -> Model:
    """A classifier with its default settings, on features that suit the images' size."""
    classifiers = {"knn": KNNClassifier(), "net": NetClassifier(random_state=problem.seed)}
    classifier = classifiers.get(model) or LinearClassifier(model, random_state=problem.seed)
    return Model(classifier, features=_features(problem, features)).on(problem.device)


def flip_probe(problem: Problem) -> Model:
    """A small model on which to see whether flips help."""
    net = NetClassifier(
        128, epochs=problem.epochs(2, 64), keep_best=False, random_state=problem.seed
    )
    return Model(net.set_params(learning_rate=3e-3), features=HOG(min(4, problem.side // 4)))


def _features(problem: Problem, name: str) -> ImageFeatures | list[ImageFeatures] | None:
    if name == "pixels":
        return None
    if not problem.is_image:
        raise ValueError(f"--features {name} needs images, but each row has shape {problem.shape}")
    if name == "pretrained":
        return problem.pretrained
    large, grey = problem.side >= LARGE_SIDE, problem.shape[2:] != (3,)
    # Without colour to go by, shapes need a finer grid.
    if name == "hog":
        cells = min(7 if grey else 5, max(problem.side // 3, 1))
        return [HOG(cells), ColorHistogram(cells=max(cells, 4))]
    count = FILTERS[problem.effort]
    return _patches(problem, count, 6, 3) if large else _patches(problem, count // 4, 3, 2)


def _patches(
    problem: Problem, count: int, size: int, cells: int, in_bytes: bool = False
) -> Patches:
    """With fewer filters for very large sets."""
    bytes_each = 1 if in_bytes else 4
    most = PATCH_BYTES // (problem.rows * patches_width(cells, 1) * bytes_each)
    count = max(min(count, most) // 2 * 2, 12)
    return Patches(count, size=size, cells=cells, random_state=problem.seed)


def _width(problem: Problem, model: Model) -> int:
    """How many features there will be, of the first kind."""
    match model.kinds[:1]:
        case [HOG() as hog]:
            return hog_width(hog.cells, hog.orientations)
        case [Patches() as patches]:
            return patches_width(patches.cells, patches.n_filters)
    return math.prod(problem.shape)


def _with_net_grid(recipe: Recipe, problem: Problem, net: Net, width: int) -> Recipe:
    """Rates and regularisation around the recipe's own, as far as the budget goes."""
    sharing = Sharing((CELLS, CELLS), net.windows) if net.windows else None
    layers = weight_shapes((width, *net.hidden, problem.classes), sharing)
    uses = [down * across for down, across in sharing.grids[1:]] if sharing else []
    uses += [1] * (len(layers) - len(uses))
    weights = sum(a * b * count for (a, b), count in zip(layers, uses, strict=True))
    cost = net.epochs * problem.rows * (3 * weights + STEP_OVERHEAD * len(net.hidden) / net.batch)
    further = {
        name: [float(f"{value * step**power:.1g}") for power in range(-2, 3)]
        for settings, name, value, step in (
            (3, "learning_rate", net.rate, 3),
            (9, "reg", net.reg, 10),
        )
        if settings * cost * max(problem.folds - 1, 1) <= GRID_BUDGET[problem.effort]
    }
    grid = {name: values[1:-1] for name, values in further.items()}
    usual = {name: values[2] for name, values in further.items()}
    return replace(recipe, grid=grid, usual=usual, further=further)
