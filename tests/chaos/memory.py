"""Decides whether a series of memory samples is flat."""

import statistics

MB = 1024 * 1024

# Allocators fill their pools first, and results pile up until the first of them expire.
_WARM_UP = 1 / 3
_TOLERANCE = 0.03
_LEAST_GROWTH = MB / 2


def levels(samples):
    """The medians of the first and the last third of what follows the warm-up."""
    settled = samples[round(len(samples) * _WARM_UP) :]
    third = max(len(settled) // 3, 1)
    return statistics.median(settled[:third]), statistics.median(settled[-third:])


def is_flat(samples):
    early, late = levels(samples)
    return late - early <= max(early * _TOLERANCE, _LEAST_GROWTH)
