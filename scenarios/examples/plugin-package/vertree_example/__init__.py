"""One plug-in of each kind. docs/plugins.md describes them."""
