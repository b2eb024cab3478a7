"""Made-up rows, for the tests of everything that reads recordings."""

import numpy as np

from stiction.controller.runtime.rows import ROW
from stiction.records import MAX_AXES

HOSTILE_NAME = """=1+1 </script><img src=x onerror="document.title='hit'"> $\\nope$ {0} ${title}"""


def random_rows(count, axes=1, row=ROW):
    """Any bits at all, so NaNs with payloads and subnormals too."""
    rows = np.frombuffer(np.random.default_rng(count).bytes(count * row.itemsize), row).copy()
    rows["tick"] = np.arange(count)
    rows["time_s"] = rows["tick"] * 0.01
    for name in row.names:
        if row[name].shape == (MAX_AXES,):
            rows[name][:, axes:] = 0
    return rows
