"""A very deep tree as JSON that any reader can take."""

from vertree.core.render.summary import Json

# A level of a tree nests three deep in JSON, and Python's json stops short of a thousand.
DEEPEST_WHOLE_TREE = 250
PIECE_DEPTH = 50


def with_shallow_tree(described: Json) -> Json:
    """Return a `summary` with its tree cut into pieces, if it is deeper than `DEEPEST_WHOLE_TREE`.

    A split at `PIECE_DEPTH` then has `subtree` in place of `branches`: the place in the new list
    `subtrees` where that node stands again, with its branches. `described` is not changed.
    """
    if "tree" not in described or _depth(described["tree"]) <= DEEPEST_WHOLE_TREE:
        return described
    root = dict(described["tree"])
    subtrees: list[Json] = []
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        if "branches" not in node:
            continue
        if depth == PIECE_DEPTH:
            subtrees.append(dict(node))
            waiting.append((subtrees[-1], 0))
            del node["branches"]
            node["subtree"] = len(subtrees) - 1
        else:
            node["branches"] = [
                branch | {"node": dict(branch["node"])} for branch in node["branches"]
            ]
            waiting += [(branch["node"], depth + 1) for branch in node["branches"]]
    return described | {"tree": root, "subtrees": subtrees}


def _depth(root: Json) -> int:
    depth = 0
    level = [root]
    while level := [branch["node"] for node in level for branch in node.get("branches", ())]:
        depth += 1
    return depth
