"""Least squares with categories in NumPy: cross-tabs, and the Schur complement of the widest."""

import itertools

import numpy as np


def ready(frame, y):
    """Its best form: the numbers and y as rows of one array, and the codes as NumPy's indexes."""
    numbers = np.vstack([frame.select_dtypes("number").to_numpy().T, y]).copy()
    categories = [column.array for _, column in frame.select_dtypes("category").items()]
    categories.sort(key=lambda each: len(each.categories))
    codes = [each.codes.astype(np.intp) for each in categories]
    return numbers, codes, [len(each.categories) for each in categories]


def _cross_tab(first, second, shape):
    pairs = first * shape[1]
    pairs += second
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


def solve(numbers, codes, counts):
    """The coefficients of the numbers, and then each level's effect in the widest category."""
    *others, widest = codes
    edges = np.cumsum([len(numbers), *counts[:-1]])
    spans = list(map(slice, edges, edges[1:]))
    gram, by_level = np.zeros((edges[-1], edges[-1])), np.empty((edges[-1], counts[-1]))
    for j, column in enumerate(numbers):
        by_level[j] = np.bincount(widest, column)
        for span, own in zip(spans, others, strict=True):
            gram[span, j] = np.bincount(own, column)
    for a, b in itertools.combinations(range(len(others)), 2):
        gram[spans[b], spans[a]] = _cross_tab(codes[b], codes[a], (counts[b], counts[a]))
    gram += gram.T
    gram[: len(numbers), : len(numbers)] = numbers @ numbers.T
    for span, own, count in zip(spans, others, counts, strict=False):
        by_level[span] = _cross_tab(own, widest, (count, counts[-1]))
        np.fill_diagonal(gram[span, span], by_level[span].sum(axis=1))

    root = np.sqrt(by_level[spans[0]].sum(axis=0) if others else np.bincount(widest))
    by_level /= root
    gram -= by_level @ by_level.T
    target = len(numbers) - 1
    free = np.delete(np.arange(len(gram)), [target, *edges[:-1]])  # without the baselines
    coef = np.linalg.solve(gram[np.ix_(free, free)], gram[free, target])
    return np.append(coef[:target], (by_level[target] - coef @ by_level[free]) / root)
