"""The kinds of array that a forward pass works with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
# Token ids, positions, or the numbers of experts.
Tokens = NDArray[np.integer[Any]]
# True where the position of the row may attend to that of the column.
Mask = NDArray[np.bool_]
