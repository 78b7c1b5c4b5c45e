"""Views as JSON, CSV and numpy arrays, for attacks that are written without vertree."""

import json
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from vertree.core.render.summary import Json
from vertree.core.system.files import write_private
from vertree.core.tables.write import table_csv
from vertree.scenarios.audit.evidence import SeenTree
from vertree.scenarios.audit.labelled import Labelled
from vertree.scenarios.audit.view import View, contents
from vertree.wire.generated.common_pb2 import Sealed

INDEX_FILE = "views.json"
VIEW_FILES = tuple(
    f"*/{name}" for name in ("*.jsonl", "model.json", "table.csv", "offered.csv", "labelled.npz")
)


def write_views(views: Mapping[str, View], folder: Path) -> None:
    """Write a folder for each party, and `views.json` with the settings and roles.

    - `received.jsonl` and `sent.jsonl` have a message on each line: its `kind` in protos/, its
      `fields` as protobuf JSON, and under `unsealed` the boxes that this party can open. The
      owners' shared keys stay out, but for those that travel in a message.
    - `model.json` is the party's part of the model.
    - `offered.csv` has an owner's rows in the order of their tokens, and `table.csv` the job's if
      it knows those.
    - `labelled.npz` has the fields of the label owner's `Labelled`.
    - `nodes.jsonl` has the coordinator's tables: for each node and column, pairs of some bins and
      their sums.
    """
    for name, view in views.items():
        party_folder = folder / name
        party_folder.mkdir()
        files: dict[str, str | bytes] = {
            "model.json": view.part.model_dump_json(),
            "received.jsonl": _lines([_message(view, message) for message in view.received]),
            "sent.jsonl": _lines([_message(view, message) for message in view.sent]),
        }
        if view.table and view.offered:
            files |= {"table.csv": table_csv(view.table), "offered.csv": table_csv(view.offered)}
        if view.labelled:
            files["labelled.npz"] = _arrays(view.labelled)
        if view.evidence is not None:
            files["nodes.jsonl"] = _lines(_nodes(view.evidence))
        for file, content in files.items():
            write_private(party_folder / file, content)
    settings = next(iter(views.values())).settings.spelled_out().model_dump(mode="json")
    roles = {name: view.role for name, view in views.items()}
    write_private(folder / INDEX_FILE, json.dumps({"settings": settings, "roles": roles}))


def _message(view: View, message: Message) -> Json:
    boxes = (inner for inner in contents(message, ()) if isinstance(inner, Sealed))
    unsealed = [
        {"subject": box.subject} | _fields(inner) for box in boxes for inner in view.unsealed(box)
    ]
    return _fields(message) | {"unsealed": unsealed}


def _fields(message: Message) -> Json:
    fields = MessageToDict(message, preserving_proto_field_name=True)
    return {"kind": message.DESCRIPTOR.full_name, "fields": fields}


def _nodes(evidence: Sequence[list[SeenTree]]) -> list[Json]:
    return [
        {
            "fold": fold,
            "tree": number,
            "path": path,
            "split": node.split and vars(node.split.route),
            "branch_sums": node.branch_sums,
            "columns": [[*cells.items()] for cells in node.columns],
        }
        for fold, trees in enumerate(evidence)
        for number, tree in enumerate(trees)
        for path, node in tree.nodes.items()
    ]


def _arrays(labelled: Labelled) -> bytes:
    np.savez(file := BytesIO(), **vars(labelled))
    return file.getvalue()


def _lines(records: list[Json]) -> str:
    return "".join(f"{json.dumps(record)}\n" for record in records)
