"""Handing any value to the body of a `prange` loop, which cannot take a tuple within a tuple."""

from typing import Any

from numba import types
from numba.extending import models, register_model

from fastgd._kernels.jit import operation
from fastgd._kernels.simd.emitter import Definition, define


class _SealedType(types.Type):
    """It has the bits of its `contents`, but Numba does not look inside."""

    def __init__(self, contents: types.Type) -> None:
        self.contents = contents
        super().__init__(f"Sealed({contents})")


@register_model(_SealedType)
class _SealedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, sealed: _SealedType) -> None:
        super().__init__(manager, sealed, manager.lookup(sealed.contents).get_value_type())


@operation
def seal(typing: Any, value: types.Type) -> Definition:
    """It counts no references, so the value must be one that the kernel's caller keeps alive."""
    return define(_SealedType(value), (value,), lambda emit, bits: bits)


@operation
def unseal(typing: Any, sealed: types.Type) -> Definition:
    """Only in a subroutine, since those count no references either."""
    return define(sealed.contents, (sealed,), lambda emit, bits: bits)
