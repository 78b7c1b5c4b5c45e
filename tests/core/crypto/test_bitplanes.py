"""The bit planes that pads are laid over."""

import numpy as np
import pytest

from vertree.core.system.bitplanes import from_planes, planes_for, to_planes


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.uint32, np.int64])
@pytest.mark.parametrize("numbers", [[], [0], [3, 5, 0, 127, 1, 2, 64, 9, 8]])
def test_numbers_read_back(kind, numbers):
    planes = to_planes(np.array(numbers, kind), planes_for(128))
    assert from_planes(planes, len(numbers)).tolist() == numbers


@pytest.mark.parametrize("kind", [np.int8, np.int64])
def test_a_negative_number_is_refused(kind):
    with pytest.raises(ValueError, match="negative"):
        to_planes(np.array([-3, 5], kind), 3)
