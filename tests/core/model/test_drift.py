"""Later files that differ from training's."""

import re

import numpy as np
import pandas as pd
import pytest

from support import one_line_error, vertree, vertree_json
from support.sites import Sites
from support.tables import files_of, fit, joint, table_of
from vertree import VerticalTreeClassifier
from vertree.coordinator.deployed import train_model, use_model
from vertree.core.errors import InputError, VertreeWarning
from vertree.core.model.drift import compare_with_training
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import quiet
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import predict

ROWS = np.arange(400)
KINDS, SIZES = np.array(["north", "south"], object)[ROWS % 2], (ROWS % 7).astype(float)
LABELS = np.where((KINDS == "north") & (SIZES > 2), "yes", "no")


def later(kinds=KINDS, sizes=SIZES, **changes):
    model = joint(table_of(LABELS, size=SIZES, kind=KINDS)).model
    tables = files_of(table_of(LABELS[: len(kinds)], size=sizes[: len(kinds)], kind=kinds), 2)
    files = {name: (data, ReadSettings(**changes)) for name, (data, _) in tables.items()}
    return predict(model, files, Question(), backend=in_memory).notes


def test_the_same_file_brings_no_note():
    assert later() == ()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"kinds": np.where(ROWS % 2, "S", "N")}, "'kind': 400 of 400 rows have a value .* 'N'"),
        ({"kinds": np.where(ROWS % 6, KINDS, "N")}, "'kind': 67 of 400"),
        ({"kinds": np.where(ROWS % 2, KINDS, None)}, "'kind': 200 of 400 rows are missing"),
        ({"sizes": SIZES * np.nan}, "'size': 400 of 400 rows are missing"),
    ],
)
def test_a_recoded_or_blanked_column_is_an_error_unless_accepted(cells, message):
    with pytest.raises(InputError, match=f"{message}.*accept_drift"):
        later(**cells)
    (note,) = later(**cells, accept_drift=("KIND", "size"))
    assert re.search(message, note)


def test_a_few_new_values_are_a_note_even_if_they_are_the_whole_batch():
    assert "8 of 400" in later(np.where(ROWS % 50, KINDS, "east"))[0]
    assert "2 of 2" in later(np.array(["east", "west"]))[0]


def test_as_many_gaps_and_new_values_as_training_suggests_are_no_error():
    def sample(seed):
        rng = np.random.default_rng(seed)
        towns = np.array([f"t{town}" for town in rng.zipf(1.3, 500)], object)
        return table_of(towns == "t1", town=np.where(rng.random(500) < 0.3, None, towns))

    part = fit(sample(0)).owners["pooled"]
    for seed in range(1, 50):
        (note,) = compare_with_training(part, sample(seed), ()).notes
        assert int(note.split(": ")[1].split()[0]) > 40


def test_only_the_owners_own_operator_hears_which_column(tmp_path):
    with Sites(tmp_path).serving() as sites:
        train_model(sites.coordinator(), quiet)
        path = tmp_path / "shop" / "data.csv"
        header, *lines = path.read_text().splitlines()
        path.write_text("\n".join([header, *(line.split(",")[0] + ",,," for line in lines)]))
        with pytest.raises(InputError, match="shop refused the job: it cannot use its data"):
            use_model(sites.coordinator(), Prediction, Question())
    assert re.search("column 'c.': 300 of 300 rows are missing", sites.log("shop")[-1]["text"])


def test_estimators_warn_or_raise():
    frame = pd.DataFrame({"size": SIZES, "kind": KINDS})
    model = VerticalTreeClassifier().fit(frame, LABELS)
    with pytest.warns(VertreeWarning, match="1 of 1 rows have a value"):
        model.predict(frame[:1].assign(kind="east"))
    with pytest.raises(InputError, match="accept_drift"):
        model.predict(frame.assign(kind="east"))
    with pytest.warns(VertreeWarning):
        model.set_params(accept_drift="*").predict(frame.assign(kind="east"))


@pytest.mark.parametrize(
    ("then", "now", "same"),
    [("{}%", "0.{}", True), ("0.{}", "{}%", True), ("{}%", "{}", False), ("{}", "{}%", False)],
)
def test_per_cent_signs_may_come_and_go_only_if_the_scale_stays(tmp_path, then, now, same):
    for name, form in (("then", then), ("now", now)):
        rows = (f"{form.format(10 + row)},{'low' if row < 40 else 'high'}" for row in range(80))
        (tmp_path / f"{name}.csv").write_text("\n".join(["x,y", *rows]))
    vertree("fit", tmp_path / "then.csv", "--label", "y", "--max-bins", 0, "--out", tmp_path / "m")
    command = "evaluate", tmp_path / "m", "--data", tmp_path / "now.csv"
    if same:
        assert vertree_json(*command)["metrics"]["test"]["accuracy"] == 1
    else:
        assert "column 'x': 80 of 80 rows are on another scale" in one_line_error(*command)


def test_a_later_file_in_utf_8_is_not_read_in_the_encoding_of_training(tmp_path):
    (tmp_path / "old.csv").write_text("town,y\n" + "Zürich,a\nBern,b\nBern,b\n" * 9, "cp1252")
    vertree("fit", "old.csv", "--label", "y", "--encoding", "cp1252", "--out", "m", cwd=tmp_path)
    predict = ("predict", "m", "--data", "new.csv")
    (tmp_path / "new.csv").write_text("town\nZürich\n", "cp1252")
    expected = vertree(*predict, cwd=tmp_path).stdout
    (tmp_path / "new.csv").write_text("town\nZürich\n", "utf-8")
    assert "is valid UTF-8" in one_line_error(*predict, cwd=tmp_path)
    assert vertree(*predict, "--encoding", "utf-8", cwd=tmp_path).stdout == expected
    assert expected.split()[-1].endswith("a")
