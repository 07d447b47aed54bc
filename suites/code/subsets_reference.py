from itertools import combinations


def subsets(items):
    ordered = sorted(items)
    return [subset for size in range(len(items) + 1) for subset in combinations(ordered, size)]
