"""The version of vertree, which a model's parts record."""

VERSION = "0.2.0"
