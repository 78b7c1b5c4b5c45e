from importlib.util import find_spec

import pytest

from vertree.core.crypto.paillier.modular import HAS_KERNEL, Gmp, Kernel


@pytest.fixture(params=[Kernel, Gmp], ids=["kernel", "gmpy2"])
def kind(request, monkeypatch):
    """Each kind of arithmetic in turn, which is also made the one that keys choose."""
    if request.param is Kernel and not HAS_KERNEL:
        is_built = find_spec("vertree.core.crypto.paillier._montgomery")
        pytest.skip("this CPU lacks AVX-512 IFMA" if is_built else "the kernel is not built")
    monkeypatch.setenv("VERTREE_NO_KERNEL", "1" if request.param is Gmp else "")
    return request.param
