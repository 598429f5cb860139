"""The pack: a few vector registers of `LANES` float64 values each, as one value in a kernel.

How many vectors a pack holds is part of its type. An operation that has to be told the number
takes a `like` argument: a pack of that size, or a tuple of that length.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import codegen
from numba.extending import models, register_model

Pack = Any  # exists in compiled code only


def _target_features() -> str:
    """The instruction sets that Numba compiles for."""
    if config.CPU_FEATURES is None:
        return codegen.get_host_cpu_features()
    return config.CPU_FEATURES


# One AVX-512 register, or one of AVX. LLVM splits a vector where the registers are shorter.
LANES = 8 if "+avx512f" in _target_features() else 4

VECTOR = ir.VectorType(ir.DoubleType(), LANES)

# Tuples for `like` arguments. Only their lengths count.
ONE = (0,)
TWO = (0,) * 2
FOUR = (0,) * 4
SQUARE = (0,) * LANES


class PackType(types.Type):
    """Numba's type for a pack of `count` vectors."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Pack{count}")


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    """LLVM sees a pack as an array of vectors, passed by value so that it can stay in registers."""

    def __init__(self, manager: Any, pack: PackType) -> None:
        super().__init__(manager, pack, ir.ArrayType(VECTOR, pack.count))


def count_of(kind: types.Type) -> int:
    """How many vectors a type stands for: a pack's own, a tuple's length, and otherwise one."""
    if isinstance(kind, PackType | types.BaseTuple):
        return kind.count
    return 1
