"""CART and boosting as their definitions read: every candidate, row by row, in exact fractions.

It shares only the bins, the rows' lots and the integer weights with the code that it checks.
"""

import math
from fractions import Fraction
from functools import reduce
from itertools import product


def rounded(value):
    return math.floor(value + Fraction(1, 2))


def added(rows, statistics):
    return [sum(column) for column in zip(*(statistics[row] for row in rows), strict=True)]


def partition_of(rows, bins, candidates, merit, is_large, least, depth):
    """A leaf's rows, or a split's column, left bins and two subtrees."""
    best, best_merit = None, least(rows)
    for column, bin_of in enumerate(bins if depth else ()):
        for members in candidates(column, rows):
            left = [row for row in rows if bin_of[row] in members]
            right = [row for row in rows if bin_of[row] not in members]
            if is_large(left) and is_large(right) and merit(left) + merit(right) > best_merit:
                best, best_merit = (column, members, left, right), merit(left) + merit(right)
    if best is None:
        return rows
    column, members, *sides = best
    grown = (
        partition_of(side, bins, candidates, merit, is_large, least, depth - 1) for side in sides
    )
    return column, members, *grown


def cart(bins, shapes, statistics, class_weights, min_leaf, depth):
    """A set of nodes, each as its column and the rows on its two sides.

    A row's statistics are its weight in its class's place or, without `class_weights`, (w·y, w).
    """

    def merit(rows):
        sums = added(rows, statistics)
        if not class_weights:
            return Fraction(sums[0] ** 2, sums[1])
        mass = [total * int(weight) for total, weight in zip(sums, class_weights, strict=True)]
        return Fraction(sum(of_class**2 for of_class in mass), sum(mass))

    def candidates(column, rows):
        shape = shapes[column]
        bin_of = bins[column]
        if shape.ordered:
            for cut in range(shape.missing):
                if any(bin_of[row] <= cut for row in rows):
                    yield from ({*range(cut + 1)}, {*range(cut + 1), shape.missing})
        elif shape.missing <= 10:
            for mask in range(1, 2**shape.missing):
                yield {number for number in range(shape.bins) if mask >> number & 1}
        else:
            sums = {
                number: added([row for row in rows if bin_of[row] == number], statistics)
                for number in {bin_of[row] for row in rows}
            }
            for ordering in range(len(class_weights) or 1):
                keys = {
                    number: (
                        Fraction(cell[ordering], sum(cell) if class_weights else cell[1]),
                        number,
                    )
                    for number, cell in sums.items()
                }
                for last in sorted(sums):
                    yield {number for number in sums if keys[number] <= keys[last]}

    def splits(node):
        """Its splits less those that led to no gain, its leaves' merit, and its rows."""
        if isinstance(node, list):
            return set(), merit(node), frozenset(node)
        (left, left_merit, left_rows), (right, right_merit, right_rows) = map(splits, node[2:])
        rows, total = left_rows | right_rows, left_merit + right_merit
        here = {(node[0], frozenset([left_rows, right_rows]))}
        return (here | left | right if total > merit(rows) else set()), total, rows

    everyone = list(range(len(statistics)))
    tree = partition_of(
        everyone,
        bins,
        candidates,
        merit,
        lambda rows: len(rows) >= min_leaf,
        lambda rows: -1,
        depth,
    )
    return splits(tree)[0]


def dither(lot, round_number):
    mixed = (lot + (round_number + 1) * 0x9E3779B97F4A7C15) % 2**64
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    return (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64 >> 44


def boosting_candidates(shape):
    values = shape.missing
    sets = [{*range(cut + 1)} for cut in range(values)]
    if not shape.ordered and values <= 5:
        sets = [{at for at in range(values) if mask >> at & 1} for mask in range(1, 2**values, 2)]
    elif not shape.ordered:
        sets = [{value} for value in range(values)] + sets
    return sets + [members | {values} for members in sets]


def nearest_grade(value, cap):
    """Of 0 and the whole numbers next to ± a power of √2, the nearest, or the smaller of two."""
    sizes = [0, *(round(math.sqrt(2**power)) for power in range(2 * cap.bit_length() - 1))]
    grades = [sign * size for size in sizes for sign in (1, -1)]
    return min(grades, key=lambda grade: (abs(grade - value), abs(grade)))


def log_add(first, second):
    """In steps of 1/32. From 4 apart, the smaller term is dropped."""
    if not -128 < first - second < 127:
        return max(first, second)
    return second + round(32 * math.log1p(math.exp((first - second) / 32)))


def against_rivals(scores, output):
    """One row's log-odds of a class. The rivals are added up as in a knockout, last round first."""
    terms = [score >> 11 for score in scores]
    met = []
    place = output
    while len(terms) > 1:
        met += terms[place ^ 1 :][:1]
        terms = [reduce(log_add, terms[at : at + 2]) for at in range(0, len(terms), 2)]
        place //= 2
    return scores[output] - 2**11 * reduce(log_add, met[::-1]) - 2**10


def boost(bins, shapes, setup, rate, min_leaf, depth, trees):
    """The (outputs, rows) scores after training on every row."""
    certainty = setup.loss.certainty if setup.loss.classes else 0
    objective = setup.objective
    weights = setup.weights.tolist()
    scores = [[base] * len(weights) for base in setup.start.base.tolist()]
    for round_number, output in product(range(trees), range(len(scores))):
        if not output:
            by_row = list(zip(*scores, strict=True))
        statistics = []
        for row, of_row in enumerate(by_row):
            score = against_rivals(of_row, output) if len(scores) > 1 else of_row[0]
            gradient, curvature = (score + 128) >> 8, 1
            if certainty:
                step = min(max((score >> 13) + 128, 0), 255)
                s = {0: 0, 255: 1}.get(step, 1 / (1 + math.exp(-(step - 127.5) / 8)))
                noise = dither(int(setup.lots[row]), round_number)
                gradient = (rounded(2**20 * certainty * s) + noise) >> 20
                curvature = (rounded(2**22 * certainty * s * (1 - s)) + noise) >> 20
            statistics.append(
                [
                    weights[row] * (gradient - int(setup.start.goals[output, row])),
                    weights[row] * curvature,
                ]
            )

        def merit(rows, statistics=statistics):
            total, curvature = added(rows, statistics)
            return Fraction(total**2, max(curvature + objective.l2, 1))

        def is_large(rows):
            return len(rows) >= min_leaf

        def candidates(column, rows):
            return boosting_candidates(shapes[column])

        nodes = [
            partition_of(list(range(len(weights))), bins, candidates, merit, is_large, merit, depth)
        ]
        for node in nodes:
            if isinstance(node, tuple):
                nodes += node[2:]
                continue
            total, curvature = added(node, statistics)
            step, cap = (
                (3 * 2**16 if len(scores) > 1 else 2**18, 2**18) if certainty else (2**8, 2**27)
            )
            newton = -Fraction(str(rate)) * step * total / max(curvature + objective.l2, 1)
            grade = nearest_grade(newton, cap)
            for row in node:
                scores[output][row] += grade
    return scores
