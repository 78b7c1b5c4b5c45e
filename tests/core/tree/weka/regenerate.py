"""The tables that Weka was run on. As a script, this runs Weka again and stores what it prints.

Usage: python tests/core/tree/weka/regenerate.py [WEKA_JAR]

The stored output is that of Weka 3.6.14, as Debian packages it.
"""

import subprocess
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

from sklearn import datasets

# Rows, classes, and each column's number of values, with 0 for a numeric column.
GENERATED = {
    "nominal-two-classes": (300, 2, [2, 3, 4, 2, 5, 3]),
    "nominal-four-classes": (400, 4, [3, 3, 6, 2, 4]),
    "numeric-two-classes": (300, 2, [0, 0, 0, 0]),
    "numeric-three-classes": (400, 3, [0, 0, 0, 0, 0]),
    "mixed-two-classes": (400, 2, [0, 3, 0, 5, 2, 0]),
    "mixed-five-classes": (500, 5, [4, 0, 0, 3, 0, 2, 6]),
}
BUNDLED = ["iris", "wine", "breast_cancer"]
LEARNERS = {"j48-unpruned": ["J48", "-U"], "j48-pruned": ["J48", "-S"], "id3": ["Id3"]}
# Weka's Id3 takes no numeric column.
RUNS = [
    (name, learner)
    for name in (*GENERATED, *BUNDLED)
    for learner in LEARNERS
    if learner != "id3" or name.startswith("nominal")
]


def draw(limit, *label):
    """A number below `limit`. It comes from a hash, so no library's version can change it."""
    return int.from_bytes(sha256(" ".join(map(str, label)).encode()).digest(), "big") % limit


def nominal(prefix, count):
    return "{" + ",".join(f"{prefix}{value}" for value in range(count)) + "}"


def generated(name):
    """Column types and rows. The class follows the first three columns, but for some noise."""
    count, classes, sizes = GENERATED[name]
    rows = []
    for row in range(count):
        codes = [draw(size or 200, name, row, column) for column, size in enumerate(sizes)]
        columns = list(zip(codes, sizes, strict=True))
        levels = [code if size else code // 70 for code, size in columns]
        signal = sum(draw(4, name, "effect", column, levels[column]) for column in range(3))
        is_noise = draw(100, name, row, "noise") < 12
        label = draw(classes, name, row, "class") if is_noise else signal // 2 % classes
        rows.append([*(f"v{code}" if size else code / 4 for code, size in columns), f"k{label}"])
    types = [nominal("v", size) if size else "numeric" for size in sizes]
    return [*types, nominal("k", classes)], rows


def bundled(name):
    """Column types and rows of a table that scikit-learn ships."""
    values, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    rows = [[*row, f"k{label}"] for row, label in zip(values.tolist(), labels, strict=True)]
    return [*["numeric"] * values.shape[1], nominal("k", labels.max() + 1)], rows


def write_arff(name, folder):
    """Write a table whose last column, `class`, is the label, and return its path."""
    types, rows = generated(name) if name in GENERATED else bundled(name)
    names = [*(f"x{column}" for column in range(len(types) - 1)), "class"]
    header = [f"@attribute {column} {kind}" for column, kind in zip(names, types, strict=True)]
    lines = [f"@relation {name}", *header, "@data", *(",".join(map(str, row)) for row in rows)]
    path = Path(folder, f"{name}.arff")
    path.write_text("\n".join(lines) + "\n")
    return path


def main(jar="/usr/share/java/weka.jar"):
    with tempfile.TemporaryDirectory() as folder:
        for name, learner in RUNS:
            classifier, *options = LEARNERS[learner]
            table = write_arff(name, folder).name
            arguments = [f"weka.classifiers.trees.{classifier}", *options, "-no-cv", "-t", table]
            command = ["java", "-cp", Path(jar).resolve(), *arguments]
            output = subprocess.check_output(command, cwd=folder, text=True)
            if "=== Error on training data" not in output:  # Weka fails with status 0.
                sys.exit(f"Weka grew no tree from {table}")
            stored = Path(__file__).with_name(f"{name}.{learner}.txt")
            stored.write_text(f"java -cp weka.jar {' '.join(arguments)}\n{output}")


if __name__ == "__main__":
    main(*sys.argv[1:])
