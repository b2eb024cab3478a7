"""Counts what compiled code allocates."""

import functools

import numba
import numpy as np
from numba.core.runtime import _nrt_python, rtsys


@functools.cache
def _prove_the_counter_counts():
    allocate = numba.njit(lambda: np.empty(3))
    allocate()
    before = rtsys.get_allocation_stats().alloc
    allocate()
    assert rtsys.get_allocation_stats().alloc > before


def allocations_in(work):
    """How many times Numba's runtime allocates while `work()` runs. Compile beforehand."""
    numba.core.registry.cpu_target.target_context.refresh()
    rtsys.initialize(numba.core.registry.cpu_target.target_context)
    _nrt_python.memsys_enable_stats()
    _prove_the_counter_counts()
    before = rtsys.get_allocation_stats().alloc
    work()
    return rtsys.get_allocation_stats().alloc - before
