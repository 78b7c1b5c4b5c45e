"""A model's trees and classes in words, for code that need not know the model's kind."""

from vertree.core.model.storage import Model
from vertree.core.render.kinds import kind_of
from vertree.core.render.nodes import NamedNode


def name_tree(model: Model, index: int = 0) -> NamedNode:
    """Return the root of the model's tree or, if it is boosted, of the one with this index."""
    return kind_of(model).tree(index)
