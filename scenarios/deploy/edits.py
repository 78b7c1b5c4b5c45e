"""Keeping what operators have changed in a bundle, when it is written again.

A bundle records what `deploy` made for each file. Whatever differs from that is an operator's.
An operator's setting stays even if the scenario now needs another value, so the file as `deploy`
would have written it is put beside it, as NAME.generated.
"""

import hashlib
from pathlib import Path
from typing import Literal

from vertree.core.errors import InputError
from vertree.core.model.parts import Record
from vertree.core.model.storage import load_record
from vertree.core.system.files import read_text, reading, write_private
from vertree.scenarios.deploy.merging import FAULTS, SYNTAXES, merge

RECORD_FILE = ".generated.json"
_MERGED = ("compose.yaml", "*/config.toml")
_UNEDITED = ".generated"
UNEDITED_COPIES = tuple(pattern + _UNEDITED for pattern in _MERGED)
"""The patterns of the files that show what `deploy` would have written, but for edits."""


class _Generated(Record):
    """What `deploy` made, by each file's path in the bundle."""

    format: Literal[1] = 1
    texts: dict[str, str]
    """For the files that are merged setting by setting."""
    digests: dict[str, str]
    """For all the others."""


def keep_edits(draft: Path, earlier: Path) -> list[str]:
    """Change a new bundle's `draft` so that moving it over the `earlier` one undoes no edit.

    Return a note for each file that will therefore differ from the draft. A bundle without a record
    cannot show who wrote what, so all but its copy of vertree counts as edited.
    """
    made = _generated_in(draft)
    write_private(draft / RECORD_FILE, made.model_dump_json())
    has_record = (earlier / RECORD_FILE).exists()
    before = load_record(earlier / RECORD_FILE, _Generated) if has_record else made
    notes = []
    for name, text in made.texts.items():
        if (path := earlier / name).exists():
            merged, kept = _merged(path, before.texts.get(name, text), text)
            write_private(draft / name, merged)
            if kept:
                write_private(draft / (name + _UNEDITED), text)
                notes.append(
                    f"{path} is left to differ from {path.name}{_UNEDITED} in {', '.join(kept)}"
                )
    for name, digest in made.digests.items():
        is_old_source = not has_record and name.startswith("build/") and name != "build/Dockerfile"
        if is_old_source or not (path := earlier / name).is_file():
            continue
        if _digest(path) not in (digest, before.digests.get(name)):
            (draft / name).unlink()
            notes.append(f"{path} is kept; to get it afresh, move it away and deploy again")
    return notes


def _merged(path: Path, base: str, new: str) -> tuple[str, list[str]]:
    edited = read_text(path)
    if edited == base:
        return new, []
    try:
        return merge(SYNTAXES[path.suffix], base, edited, new)
    except FAULTS:
        raise InputError(f"{path} is damaged; mend it, so that its edits can be kept") from None


def _generated_in(draft: Path) -> _Generated:
    merged = {path for pattern in _MERGED for path in draft.glob(pattern)}
    files = sorted(path for path in draft.rglob("*") if path.is_file())
    names = {path: path.relative_to(draft).as_posix() for path in files}
    return _Generated(
        texts={name: read_text(path) for path, name in names.items() if path in merged},
        digests={name: _digest(path) for path, name in names.items() if path not in merged},
    )


def _digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
