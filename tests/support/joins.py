"""Files that only partly overlap, and `train` held against `fit_scenario` on them."""

import numpy as np
import pyarrow as pa
import pytest

from support.tables import assert_same, settings_of, setups
from vertree.core.model.conclusions import verdict_of
from vertree.core.model.predictions import Question
from vertree.core.model.storage import load_model
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.local.in_memory import in_memory
from vertree.scenarios.predict import evaluate, predict
from vertree.scenarios.train import fit_scenario, train


def overlapping(table, owners, seed, has_weights=False):
    """Each owner lacks some rows, and the label owner's place depends on the seed."""
    rng, shares = np.random.default_rng(seed), []
    for setup in setups(table, owners):
        data = setup.data.filter(rng.random(len(table)) < 1 - 0.4 / owners)
        if has_weights and setup.reading.label:
            data = data.append_column("w", pa.array(rng.choice([0, 0.5, 1, 1, 3], len(data))))
            setup.reading = setup.reading.changed(weight="w")
        shares.append(setup.model_copy(update={"data": data}))
    shares.insert(seed % owners, shares.pop(0))
    return shares


def assert_run_equals_fit(shares, folder, backend=in_memory, **chosen):
    job = settings_of(**chosen)
    ours, reference = train(job, shares, backend), fit_scenario(job, shares)
    assert_same(ours.model, reference.model)
    for key in ("importance", "assessment", "label_owner_alone", "base", "alpha"):
        assert ours.as_json().get(key) == reference.as_json().get(key)
    told, expected = (result.model.label.conclusions.diagnostics for result in (ours, reference))
    if job.protocol == "mpc":  # A sealed model's training tells only the verdict.
        expected = verdict_of(reference.model.coordinator).diagnostics
    assert told == expected
    ours.model.save(folder)
    model, files = (
        load_model(folder),
        {setup.name: (setup.data, ReadSettings()) for setup in shares},
    )
    classes = model.label.classes or ()
    positive = classes[-1] if classes else None
    questions = [Question(), *[Question(probabilities=True)] * bool(classes)]
    for question in questions + [Question(threshold=0.3)] * (len(classes) == 2):
        found = predict(model, files, question, positive, backend).predictions
        assert found.csv() == predict(reference.model, files, question, positive).predictions.csv()
    found = evaluate(model, files, Question(), backend=backend).metrics
    expected = evaluate(reference.model, files, Question()).metrics
    if not classes and job.protocol != "mpc":  # Its errors are not added up by subsample.
        expected = pytest.approx(expected, rel=1e-12)
    assert found == expected
    return ours
