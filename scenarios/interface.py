"""`vertree.run`, the steps before it, and `vertree.load`, for scripts and notebooks."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, VertreeWarning
from vertree.core.model.predictions import MATCHED, UNMATCHED, WEIGHTED, Question, segmenting_of
from vertree.core.model.storage import Model, load_model
from vertree.core.render.summary import Json
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import Source, anchored, source_of
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import OwnerSetup
from vertree.scenarios.predict import Files, evaluate, predict
from vertree.scenarios.results import Result
from vertree.scenarios.scenario import COLUMN_SETTINGS, ScenarioFile, load_scenario
from vertree.scenarios.train import setups_of, train_into

if TYPE_CHECKING:
    import pandas as pd

    from vertree.scenarios.inquiries import Inquiry

PathLike = str | os.PathLike[str]


def run(
    scenario: PathLike | Mapping[str, Any],
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    **settings: Any,
) -> Result:
    """Start a scenario's owners and coordinator as processes, and grow its model.

    The scenario is a file, or the same as a dict, in which an owner's `data` may be a DataFrame.
    `settings` override its own, as in `protocol="paillier", max_depth=4`. They may include the
    reading settings that `vertree run` has flags for, such as `weight` and `id_kind`. With `out`,
    the model and the result are saved in that folder, and `resume` carries on with a job that was
    interrupted there. Whatever was left out gives a `VertreeWarning`.
    """
    written, owners = _scenario_and_owners(scenario, settings)
    loaded = written.for_run()
    result = train_into(Path(out) if out else None, loaded.settings, owners, overwrite, resume)
    notes = list(result.notes)
    labelled = next(result.rows["owners"][owner.name] for owner in owners if owner.reading.label)
    if lacking := labelled - result.rows["aligned"]:
        notes.append(
            f"left out {lacking:,} of {labelled:,} labelled rows, whose ID another owner lacks"
        )
    _warn(notes)
    return result


def match(
    scenario: PathLike | Mapping[str, Any], *, pooled: bool = False, **settings: Any
) -> "Inquiry":
    """Count the label owner's rows that each partner has, as `rows` and `matched`.

    The scenario and the `settings` are as for `run`. With `pooled`, one process reads all files.
    """
    from vertree.scenarios import inquiries

    _, owners = _scenario_and_owners(scenario, settings)
    inquiry = inquiries.match(owners, None if pooled else as_processes)
    _warn(inquiry.notes)
    return inquiry


def profile(
    scenario: PathLike | Mapping[str, Any], *, pooled: bool = False, **settings: Any
) -> "Inquiry":
    """Rank all the owners' `columns` by information value, or beyond two classes by gain.

    The arguments are as for `match`. Rows that the scenario holds out do not count.
    """
    from vertree.scenarios import inquiries

    written, owners = _scenario_and_owners(scenario, settings)
    backend = None if pooled else as_processes
    inquiry = inquiries.profile(written.for_inquiry("profile").settings, owners, backend)
    _warn(inquiry.notes)
    return inquiry


def compare(
    scenario: PathLike | Mapping[str, Any],
    *,
    partners: bool = False,
    trials: Mapping[str, Sequence[Any]] | None = None,
    pooled: bool = False,
    **settings: Any,
) -> "Inquiry":
    """Say what each of the `partners` is worth, or rank `trials` such as `{"max_depth": [3, 4]}`.

    The other arguments are as for `match`. No model is stored.
    """
    from vertree.scenarios import inquiries

    are_lists = isinstance(trials, Mapping) and all(map(np.ndim, trials.values()))
    if partners == bool(trials) or (trials and not are_lists):
        raise InputError('give either partners=True or trials, such as {"max_depth": [3, 4, 6]}')
    written, owners = _scenario_and_owners(scenario, settings)
    choices = {key: list(values) for key, values in (trials or {}).items()}
    backend = None if pooled else as_processes
    inquiry = inquiries.compare(written.for_inquiry("compare").settings, owners, choices, backend)
    _warn(inquiry.notes)
    return inquiry


@dataclass(frozen=True, repr=False)
class SavedModel:
    """A saved model, ready to be applied to other rows.

    Its methods take each owner's DataFrame or file by name, and start the parties as processes.
    Further keywords are reading settings, for all the files. A left-join model can do `without`
    partners that have left, and be held to other `match_rates` than training's, by partner.
    """

    model: Model

    def predict(
        self,
        data: Mapping[str, Any],
        *,
        probabilities: bool = False,
        explain: bool = False,
        threshold: float | None = None,
        positive: str | None = None,
        without: str | Sequence[str] = (),
        match_rates: Mapping[str, float] | None = None,
        **reading: Any,
    ) -> "pd.DataFrame":
        """Return the columns of `vertree predict`, for the label owner's rows in their order."""
        import pandas as pd

        asked = {"probabilities": probabilities, "explain": explain, "threshold": threshold}
        model = self._for_use(without, match_rates)
        predicted = predict(model, _files(data, reading), parse(Question, asked), positive)
        _warn(predicted.notes)
        found = predicted.predictions
        by_class = {f"probability_{name}": column for name, column in found.probabilities.items()}
        answers = pd.DataFrame({"prediction": found.answers, **by_class}).reindex(
            found.answer_of_row
        )
        answered = np.flatnonzero(np.array(found.answer_of_row) != UNMATCHED)
        by_reason = {name: np.asarray(column) for name, column in found.explanations.items()}
        reasons = pd.DataFrame(by_reason, index=answered)
        frame = pd.concat(
            [pd.DataFrame(found.ids), answers.reset_index(drop=True), reasons], axis=1
        )
        frame.attrs["psi"] = found.psi
        if found.shows_weighted:
            frame[WEIGHTED] = True
        if found.is_matched is not None:
            frame[MATCHED] = found.is_matched
        return frame

    def evaluate(
        self,
        data: Mapping[str, Any],
        *,
        by: str | None = None,
        segments: int | None = None,
        threshold: float | None = None,
        positive: str | None = None,
        without: str | Sequence[str] = (),
        match_rates: Mapping[str, float] | None = None,
        **reading: Any,
    ) -> Json:
        """Return the metrics on the labelled rows, as one set of `Result.metrics`.

        `score` adds the main metric's 95% interval. Given a column of the label owner's to go `by`,
        `segments` lists the figures of up to that many segments.
        """
        question = parse(
            Question, {"threshold": threshold, "segmenting": segmenting_of(by, segments)}
        )
        model = self._for_use(without, match_rates)
        evaluated = evaluate(model, _files(data, reading), question, positive)
        _warn(evaluated.notes)
        return evaluated.metrics | evaluated.found

    def features(self, data: Mapping[str, Any], **reading: Any) -> "pd.DataFrame":
        """Join the owners' data into the frame that the file from `vertree export` takes.

        The frame's index is the label owner's ID. Its columns are those that some split uses, in
        the order of `booster.feature_names`. `booster.attr("vertree_features")` gives each one's
        owner, column, kind and categories, in JSON. A name that two owners share becomes
        OWNER.COLUMN, and `[`, `]` and `<` become `(`, `)` and `lt`.

        To build the frame yourself, give XGBoost:

        - numbers as vertree reads them, so 0.4 for 40%, and booleans as `bool` or as 1 and 0;
        - dates as seconds since 1970 in UTC, and durations as seconds;
        - categories and ordinal values as `.astype("category")`, spelt exactly as in training;
        - whole-number categories with `.cat.rename_categories(int)`, since gaps make them floats;
        - categories beyond ASCII after `.str.encode("ascii", "backslashreplace")` and
          `.str.decode("ascii")`, since XGBoost 3.2 misreads them;
        - NaN for a gap, a row that a partner lacks, and a category that training never saw.

        The `shap` package takes a frame with categories only as an `xgboost.DMatrix`.
        """
        from vertree.scenarios.export import feature_frame

        frame, notes = feature_frame(self.model, _files(data, reading))
        _warn(notes)
        return frame

    def _for_use(self, without: str | Sequence[str], rates: Mapping[str, float] | None) -> Model:
        if not isinstance(without, Iterable):
            raise InputError('without takes partners\' names, such as ["bureau"]')
        if not isinstance(rates, Mapping | None):
            raise InputError('match_rates takes a rate for each partner, such as {"bureau": 0.3}')
        departed = [without] if isinstance(without, str) else list(without)
        return self.model.for_use(departed, rates or {})

    def __repr__(self) -> str:
        return f"<vertree model of {', '.join(self.model.owners)}>"


def load(folder: PathLike) -> SavedModel:
    """Return the model in a folder that `Result.save` or `--out` wrote."""
    return SavedModel(load_model(Path(folder)))


def _scenario_and_owners(
    scenario: PathLike | Mapping[str, Any], settings: Mapping[str, Any]
) -> tuple[ScenarioFile, list[OwnerSetup]]:
    """Read a scenario's file or dict under these `settings`, with what each owner starts with."""
    if isinstance(scenario, Mapping):
        if misplaced := settings.keys() & set(COLUMN_SETTINGS):
            raise InputError(f"in a dict, set {min(misplaced)} under the owner that has the column")
        given, tables = _with_tables(scenario)
        written = parse(ScenarioFile, given).with_settings(**settings)
    else:
        written = load_scenario(Path(scenario), **settings)
        tables = {}
    owners = [
        owner.model_copy(update={"data": tables.get(owner.name, owner.data)})
        for owner in setups_of(written)
    ]
    return written, owners


def _with_tables(scenario: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Path | pa.Table]]:
    """Return the scenario with a stand-in for each owner's `data`, and that data by owner.

    The two are kept apart because settings can hold a path, but not a DataFrame.
    """
    given = dict(scenario)
    tables = {}
    owners = scenario.get("owners")
    for name, owner in owners.items() if isinstance(owners, Mapping) else ():
        if isinstance(owner, Mapping) and "data" in owner:
            tables[name] = _source(name, owner["data"])
            stand_in = tables[name] if isinstance(tables[name], Source) else "elsewhere"
            given["owners"] = {**given["owners"], name: {**owner, "data": stand_in}}
    return given, tables


def _files(data: Mapping[str, Any], reading: Mapping[str, Any]) -> Files:
    if not isinstance(data, Mapping):
        raise InputError("give a dict from each owner's name to its DataFrame or file")
    changes = parse(ReadSettings, dict(reading))
    return {name: (_source(name, source), changes) for name, source in data.items()}


def _source(owner: str, data: Any) -> Path | pa.Table:
    if isinstance(data, str | os.PathLike):
        return anchored(source_of(data), Path.cwd())
    try:
        return pa.table(data)
    except (pa.ArrowException, TypeError, ValueError) as error:
        cause = (
            error.args[-1]
            if isinstance(error, pa.ArrowException) or hasattr(data, "columns")
            else "give a DataFrame or a path"
        )
        raise InputError(
            f"{owner}'s data is not a table with one type in each column: {cause}"
        ) from None


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, VertreeWarning, stacklevel=3)
