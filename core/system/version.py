"""The version of vertree, which a model's parts record and pyproject.toml reads."""

VERSION = "0.3.0"
