"""The table that an exported model takes, made from the owners' files."""

import numpy as np
import pandas as pd

from vertree.core.model.sealed import with_used_columns
from vertree.core.model.storage import Model
from vertree.core.prepare.join import joined_rows
from vertree.core.prepare.keys import paired_ids
from vertree.core.render.xgboost_json import exported_features
from vertree.core.tables.write import id_columns
from vertree.scenarios.predict import Files, read_tables


def feature_frame(model: Model, files: Files) -> tuple[pd.DataFrame, list[str]]:
    """Read and join the files as `predict` does. Return XGBoost's features, and any notes.

    The frame has a row for each that gets a prediction, and the label owner's IDs as its index.
    """
    features = exported_features(model)
    whole, _ = model.whole()
    used = {name: with_used_columns(part, whole) for name, part in model.owners.items()}
    tables = read_tables(Model(whole, used), files, labelled=False)
    in_order = [tables[name] for name in whole.owners]
    leading = in_order[whole.label_owner]
    ids = paired_ids(in_order, whole.label_owner)
    joined = joined_rows(ids, whole.label_owner, np.arange(len(leading)), whole.settings.join)
    rows_of = dict(zip(whole.owners, joined, strict=True))
    columns = {(name, column.name): column for name in tables for column in tables[name].columns}
    keys = pd.DataFrame(id_columns(leading)).iloc[joined[whole.label_owner]]
    by_name = {}
    for feature in features:
        column = columns[feature.owner, feature.column]
        rows = rows_of[feature.owner]  # `ABSENT` finds the missing value that is put at the end.
        if not feature.texts:
            by_name[feature.name] = pd.Series(np.append(column.values, np.nan)[rows])
            continue
        codes = np.append(feature.codes_of(column), -1)[rows]
        by_name[feature.name] = (
            pd.Series(np.where(codes < 0, np.nan, codes))
            if feature.is_boolean
            else pd.Series(
                pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(feature.categories))
            )
        )
    notes = [note for table in in_order for note in table.notes]
    return pd.DataFrame(by_name).set_index(keys.set_index(list(keys)).index), notes
