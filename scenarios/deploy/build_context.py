"""The folder from which Docker builds a bundle's image."""

import shutil
from importlib import import_module, metadata
from pathlib import Path

import tomli_w

_SUBPACKAGES = ("core", "parties", "coordinator", "scenarios")
_KERNELS = (
    "vertree.core.crypto.paillier._montgomery",
    "vertree.core.crypto.masked._products",
    "vertree.core.crypto.masked._limbs",
)


def write_build_context(folder: Path) -> None:
    """Copy the installed package into `folder` as a project, since a wheel brings no checkout."""
    skipped = ("__pycache__", "*.so", "examples")
    for name in ("vertree", *(f"vertree.{name}" for name in _SUBPACKAGES)):
        ignore = shutil.ignore_patterns(*skipped, *(_SUBPACKAGES if name == "vertree" else ()))
        home = Path(import_module(name).__file__ or "").parent
        shutil.copytree(home, folder.joinpath(*name.split(".")), ignore=ignore)
    shutil.copy(Path(__file__).with_name("templates") / "Dockerfile", folder)
    requirements = metadata.requires("vertree") or []
    project = {
        "build-system": {"requires": ["setuptools>=77"], "build-backend": "setuptools.build_meta"},
        "project": {
            "name": "vertree",
            "version": metadata.version("vertree"),
            "dependencies": [line for line in requirements if "extra ==" not in line],
            "optional-dependencies": {
                extra: [line.partition(";")[0] for line in requirements if f'"{extra}"' in line]
                for extra in ("dask", "databases")
            },
            "scripts": {"vertree": "vertree.cli:main"},
        },
        "tool": {
            "setuptools": {
                "packages": {"find": {"include": ["vertree*"]}},
                "package-data": {"*": ["*"]},
                "ext-modules": [
                    {
                        "name": kernel,
                        "sources": [f"{kernel.replace('.', '/')}.c"],
                        "extra-compile-args": ["-O3"],
                        "optional": True,
                    }
                    for kernel in _KERNELS
                ],
            }
        },
    }
    (folder / "pyproject.toml").write_text(tomli_w.dumps(project))
