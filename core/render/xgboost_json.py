"""A boosted model in XGBoost's JSON, as its release 3.2 writes it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from vertree.core.errors import InputError, quoted
from vertree.core.model.parts import LabelPart
from vertree.core.model.storage import Model
from vertree.core.render.features import Condition, Feature, features_of
from vertree.core.render.summary import Json
from vertree.core.system.arrays import Floats
from vertree.core.tree.grades import WHOLE_COVER
from vertree.core.tree.tree import Shape, children_in

_RELEASE = [3, 2, 0]
_NO_PARENT = 2**31 - 1
_INT64 = 15
"""XGBoost's number for the type of categories that are whole numbers."""
_LEAST_FRACTION = 1 / (4 * WHOLE_COVER)
"""A side whose cover was rounded to 0 still has rows, and SHAP divides by their fraction."""


@dataclass(frozen=True)
class Exported:
    """A model file's text, with notes for the user on what its input and output must be."""

    text: str
    features: Sequence[Feature]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Link:
    """XGBoost's counterpart of a loss. A score of 1 adds `unit` to its margin."""

    objective: Json
    unit: float
    base_score: float
    """The prediction before any tree. The first round's leaves hold the starting scores."""
    classes: int = 0
    targets: int = 1
    origin: float = 0.0
    """What the first round's leaves add to the margin, besides the starting scores."""


def as_xgboost(model: Model) -> Exported:
    """Write a model that XGBoost loads, or raise an `InputError` that says why there is none."""
    features = exported_features(model)
    _, label = model.whole()
    link = _link_for(label)
    trees = _trees(model, features, link)
    assert label.boosting is not None
    outputs = len(label.boosting.base)
    booster = {
        "cats": _categories(features),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, outputs)),
        "tree_info": [tree % outputs for tree in range(len(trees))],
        "trees": trees,
    }
    learner = {
        "attributes": _attributes(model, features),
        "feature_names": [feature.name for feature in features],
        "feature_types": ["c" if feature.categories else "float" for feature in features],
        "gradient_booster": {"model": booster, "name": "gbtree"},
        "learner_model_param": {
            "base_score": f"{_floats([link.base_score])[0]:.9E}",
            "boost_from_average": "0",
            "num_class": str(link.classes),
            "num_feature": str(len(features)),
            "num_target": str(link.targets),
        },
        "objective": link.objective,
    }
    # XGBoost's reader does not decode \u escapes.
    text = json.dumps({"learner": learner, "version": _RELEASE}, ensure_ascii=False)
    return Exported(text, features, _notes(model, features, link))


def exported_features(model: Model) -> list[Feature]:
    """List the export's features, or raise an `InputError` if the model cannot be exported."""
    if not model.is_boosted:
        raise InputError(
            "only a boosted model can be exported, and this is a single tree; train with "
            "--learner boost, or see vertree show --format rules"
        )
    try:
        model.whole()
    except InputError as error:
        raise InputError(f"{error}, and an export needs every part; name its folder too") from None
    if model.departed:
        raise InputError("a model is exported with all its partners")
    if not (features := features_of(model)):
        raise InputError("no tree of this model has a split, so XGBoost would have no feature")
    return features


def _link_for(label: LabelPart) -> _Link:
    loss = label.loss
    unweighted = {"reg_loss_param": {"scale_pos_weight": "1"}}
    if loss.name == "softmax":
        classes = {"softmax_multiclass_param": {"num_class": str(loss.classes)}}
        return _Link({"name": "multi:softprob", **classes}, 1 / loss.one, 0.0, classes=loss.classes)
    if loss.name == "logistic":
        objective = {"name": "binary:logistic", **unweighted}
        return _Link(objective, 1 / loss.one, 0.5, targets=loss.outputs)
    if label.is_count:
        # A row's exposure comes as its base margin, which takes the place of the base score.
        origin, unit = label.log_scale
        step = {"poisson_regression_param": {"max_delta_step": "0.7"}}
        return _Link({"name": "count:poisson", **step}, unit, 1.0, origin=origin)
    origin, unit = label.integer_scale
    objective = {"name": "reg:squarederror", **unweighted}
    return _Link(objective, unit * label.span, label.low + origin * label.span)


def _trees(model: Model, features: Sequence[Feature], link: _Link) -> list[Json]:
    whole, label = model.whole()
    assert label.boosting is not None
    parts = model.opened().owners
    places = {(feature.owner, feature.column): place for place, feature in enumerate(features)}
    base = label.boosting.base
    trees = []
    for number, shape in enumerate(model.shapes):
        splits = {}
        for owner, part in parts.items():
            for node, test in part.trees[number].tests.items():
                place = places[owner, test.column]
                splits[node] = place, features[place].condition(test)
        scores = np.array(label.boosting.values[number], float)
        covers = _covers(shape, scores, whole.scores["train"].rows)
        start = link.origin + base[number] * link.unit if number < len(base) else 0
        sizes = {"num_nodes": str(len(shape)), "num_feature": str(len(features))}
        tree_param = {"num_deleted": "0", "size_leaf_vector": "1", **sizes}
        nodes = _nodes(shape, splits, start + scores * link.unit, covers)
        trees.append({"id": number, "tree_param": tree_param, **nodes})
    return trees


def _covers(shape: Shape, values: Floats, rows: int) -> Floats:
    """Return the (nodes,) numbers of training rows, as far as the nodes' values tell them.

    An inner node's value is its children's mean by cover, so its place between them is the cover.
    """
    covers = np.full(len(shape), float(rows))
    for node, children in enumerate(children_in(shape)):
        if children:
            left, right = values[children]
            fraction = (values[node] - right) / (left - right) if left != right else 0.5
            fraction = min(max(fraction, _LEAST_FRACTION), 1 - _LEAST_FRACTION)
            covers[children] = covers[node] * np.array([fraction, 1 - fraction])
    return covers


def _nodes(
    shape: Shape, splits: Mapping[int, tuple[int, Condition]], values: Floats, covers: Floats
) -> Json:
    """List one tree's nodes. `splits` has each inner node's feature and condition.

    XGBoost's right child follows its left one, so the nodes are numbered afresh.
    """
    children = children_in(shape)
    order = [0]
    parents = [_NO_PARENT]
    lefts = np.full(len(shape), -1)
    gains = np.zeros(len(shape))
    for place, node in enumerate(order):
        if node in splits:
            left_branch = splits[node][1].left_branch
            pair = [children[node][left_branch], children[node][1 - left_branch]]
            lefts[place] = len(order)
            gains[place] = covers[pair] @ (values[pair] - values[node]) ** 2
            order += pair
            parents += [place, place]
    # A leaf has its value where a split has its bound.
    listed = [splits.get(node, (0, Condition(0, False, values[node]))) for node in order]
    conditions = [condition for _, condition in listed]
    sets = {place: condition.codes for place, condition in enumerate(conditions) if condition.codes}
    sizes = [len(codes) for codes in sets.values()]
    return {
        "base_weights": _floats(values[order]),
        "categories": [code for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": list(accumulate(sizes, initial=0))[:-1],
        "categories_sizes": sizes,
        "default_left": [int(condition.missing_goes_left) for condition in conditions],
        "left_children": lefts.tolist(),
        "loss_changes": _floats(gains.clip(max=np.finfo(np.float32).max)),
        "parents": parents,
        "right_children": np.where(lefts < 0, -1, lefts + 1).tolist(),
        "split_conditions": _floats([condition.bound for condition in conditions]),
        "split_indices": [feature for feature, _ in listed],
        "split_type": [int(place in sets) for place in range(len(order))],
        "sum_hessian": _floats(covers[order]),
    }


def _floats(values: Sequence[float] | Floats) -> list[float]:
    """Round to 32 bits, and keep only the digits that tell such floats apart."""
    if np.abs(values).max() > np.finfo(np.float32).max:
        raise InputError("the label's values are too large for XGBoost's 32-bit floats")
    return [float(str(value)) for value in np.array(values, np.float32)]


def _categories(features: Sequence[Feature]) -> Json:
    """List each feature's categories, by which XGBoost recodes those of a DataFrame."""
    by_feature = [feature.categories for feature in features]
    if not any(by_feature):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}

    def encoded(categories: list[str] | list[int]) -> Json:
        if categories and isinstance(categories[0], int):
            return {"type": _INT64, "values": categories}
        texts = [str(category).encode() for category in categories]
        offsets = list(accumulate(map(len, texts), initial=0)) if texts else []
        return {"offsets": offsets, "values": list(b"".join(texts))}

    return {
        "enc": [encoded(categories) for categories in by_feature],
        "feature_segments": list(accumulate(map(len, by_feature), initial=0)),
        "sorted_idx": [
            code
            for categories in by_feature
            for code in sorted(range(len(categories)), key=categories.__getitem__)
        ],
    }


def _attributes(model: Model, features: Sequence[Feature]) -> dict[str, str]:
    """Say what the outputs and features are, in texts that `Booster.attr` returns."""
    whole, label = model.whole()
    described = {
        feature.name: {"owner": feature.owner, "column": feature.column}
        | {"kind": "boolean" if feature.is_boolean else feature.used.type.kind}
        | ({"categories": feature.categories} if feature.categories else {})
        for feature in features
    }
    return {
        "vertree_job": whole.job,
        "vertree_label": label.name,
        "vertree_classes": json.dumps(label.classes),
        "vertree_features": json.dumps(described),
    }


def _notes(model: Model, features: Sequence[Feature], link: _Link) -> tuple[str, ...]:
    """Tell the user where XGBoost needs more than a file as pandas reads it."""
    _, label = model.whole()
    notes = []
    if classes := label.classes:
        if len(classes) > 2:
            notes.append(f"its outputs are the classes {', '.join(map(quoted, classes))}")
        else:
            notes.append(f"it predicts the probability of {quoted(classes[-1])}")
    if exposure := label.exposure:
        in_seconds = " in seconds" if exposure.type.kind == "duration" else ""
        notes.append(
            f"it predicts a rate; for counts, give the logarithm of {quoted(exposure.name)}"
            f"{in_seconds} as base_margin"
        )
    if link.targets > 1:
        notes.append(
            "this older model boosted each class against the rest, so divide each row of "
            "XGBoost's probabilities by its sum"
        )
    for feature in features:
        column = f"{feature.owner}'s {quoted(feature.column)}"
        kind = feature.used.type.kind
        if feature.name != feature.column:
            notes.append(f"{column} is named {quoted(feature.name)}")
        if kind in ("date", "duration"):
            notes.append(f"{column} is in seconds{' since 1970' if kind == 'date' else ''}")
        if not all(map(str.isascii, feature.texts)):
            notes.append(f"{column} has its categories escaped to ASCII, as in Z\\xfcrich")
        if feature.is_blurred:
            notes.append(
                f"{column} has more digits than XGBoost's 32-bit floats, so a row that is close "
                "to a threshold may get another score"
            )
    return tuple(notes)
