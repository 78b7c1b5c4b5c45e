"""Charts of how a model's score follows its main columns."""

import numpy as np

from vertree.core.errors import printable
from vertree.core.model.storage import Model
from vertree.core.render.effects import MOST_CLASSES, Effect, effects_of
from vertree.core.render.summary import Json
from vertree.core.render.text import shortened
from vertree.core.system.arrays import Floats
from vertree.core.tree.metrics import significant
from vertree.scenarios.reports.charts import BLUE, ORANGE, Chart, Line, suits_an_axis

_COLOURS = (BLUE, ORANGE, "#2e7d32", "#7b3fa0", "#b0235a", "#455a64")
_MOST_CATEGORIES = 12
_CATEGORY_LETTERS = 17
_LETTERS_ALONG_AN_AXIS = 40
_MOST_TICKS = 6


def effects_in(model: Model, described: Json) -> list[Effect]:
    """Return the effects of the columns that matter most in the model's `summary`."""
    return effects_of(model, described.get("importance", {}).get("columns", ()))


def effect_charts(model: Model, described: Json) -> list[Chart]:
    """Return a chart for each main column, or none if the parts at hand cannot read the model."""
    charts = []
    for effect in effects_in(model, described):
        scores = [score for by_step in effect.scores.values() for score in by_step]
        if not suits_an_axis(min(scores), max(scores)):
            continue
        title = effect.name if model.pooled else f"{effect.name} [{effect.owner}]"
        draw = _steps_chart if effect.thresholds else _categories_chart
        charts.append(draw(effect, title, _score_name(model)))
    return charts


def effects_note(model: Model, described: Json) -> str:
    """Return the sentences that say how to read the charts."""
    label = model.label
    assert label is not None
    classes = len(label.classes or ())
    if classes > 2:
        subject = f"each class's {'score' if model.is_boosted else 'probability'}"
        if classes > MOST_CLASSES:
            subject += f", for {MOST_CLASSES} of the {classes:,} classes"
    elif classes:
        name = described.get("positive", label.classes and label.classes[0])
        subject = f"the {'log-odds' if model.is_boosted else 'probability'} of “{name}”"
    elif label.is_count:
        subject = f"the logarithm of the rate of “{label.name}”"
    else:
        subject = f"the predicted “{label.name}”"
    return (
        f"Each plot shows how one column moves {printable(subject)}, averaged over the other "
        "columns as the training rows divided at each split. It describes the model, and is no "
        "evidence of cause.\n"
        "An ordered column's steps are the model's own, and are drawn equally wide."
    )


def _score_name(model: Model) -> str:
    classes = len(model.label.classes or ()) if model.label else 0
    weighted = "weighted " if model.has_weighted_classes else ""
    if not model.is_boosted:
        return f"{weighted}probability" if classes else "prediction"
    if model.label and model.label.is_count:
        return "log of the rate, less its mean"
    if not classes:
        return "prediction, less its mean"
    return f"{'score' if classes > 2 else 'log-odds'}, less the mean"


def _steps_chart(effect: Effect, title: str, score_name: str) -> Chart:
    steps = len(effect.thresholds) + 1
    corners = np.repeat(np.arange(steps + 1), 2)[1:-1].tolist()
    lines = []
    for (name, scores), colour in zip(effect.scores.items(), _COLOURS, strict=False):
        heights = np.repeat(scores[:-1], 2).tolist()
        lines.append(Line(_key(effect, name), corners, heights, colour))
        if effect.has_gaps:
            lines.append(Line("", [0, steps], [scores[-1]] * 2, colour, "guide"))
    remarks = [f"Monotone: {effect.direction}."] if effect.direction else []
    if effect.has_gaps:
        remarks.append("Dashed: a missing value.")
    is_ordinal = effect.column.type.kind == "ordinal"
    x_name = "the last value before each step" if is_ordinal else "thresholds"
    ticks = _threshold_ticks(effect)
    return Chart(title, " ".join(remarks), x_name, score_name, lines, x_ticks=ticks)


def _threshold_ticks(effect: Effect) -> dict[float, str]:
    """Name as many of the thresholds as fit side by side, by their places between the steps."""
    column_type = effect.column.type
    thresholds = effect.thresholds
    if column_type.kind == "number":
        by_digits = ([significant(edge, digits) for edge in thresholds] for digits in range(4, 18))
        thresholds = next(edges for edges in by_digits if len(set(edges)) == len(edges))
    texts = [shortened(column_type.text(edge), 19) for edge in thresholds]
    if column_type.kind == "date" and len({text[:10] for text in texts}) == len(texts):
        texts = [text[:10] for text in texts]  # The day is enough to tell them apart.
    fitting = min(_MOST_TICKS, _LETTERS_ALONG_AN_AXIS / (max(map(len, texts)) + 3))
    stride = int(np.ceil((len(texts) + 1) / fitting))
    first = (len(texts) - 1) % stride // 2
    return {place + 1: texts[place] for place in range(first, len(texts), stride)}


def _categories_chart(effect: Effect, title: str, score_name: str) -> Chart:
    names = [*effect.steps, "(missing)"]
    scores = np.array([*effect.scores.values()])
    count = len(names) if effect.has_gaps else len(names) - 1
    shown = _telling_steps(scores[:, :count])
    heights = list(range(len(shown)))
    lines = [
        Line(_key(effect, name), by_step[shown].tolist(), heights, colour, "points")
        for name, by_step, colour in zip(effect.scores, scores, _COLOURS, strict=False)
    ]
    ticks = {float(at): shortened(names[step], _CATEGORY_LETTERS) for at, step in enumerate(shown)}
    caption = ""
    if len(shown) < count:
        caption = f"The {len(shown)} of {count:,} values that lie furthest from the middle."
    return Chart(title, caption, score_name, "", lines, y_ticks=ticks)


def _telling_steps(scores: Floats) -> list[int]:
    """Pick the steps that stand out in (classes, steps) scores, in rising order of the first."""
    distances = np.abs(scores - np.median(scores, axis=1, keepdims=True)).max(axis=0)
    furthest = np.argsort(-distances, kind="stable")[:_MOST_CATEGORIES]
    return list(furthest[np.argsort(scores[0, furthest], kind="stable")].tolist())


def _key(effect: Effect, name: str | None) -> str:
    """Return a line's name in the key, which a chart of a single line does without."""
    return str(name) if len(effect.scores) > 1 else ""
