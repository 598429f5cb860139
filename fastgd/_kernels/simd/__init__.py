"""Explicit vector instructions for Numba: all the code that touches LLVM.

Spelling the vectors out keeps sums in registers, and fixes the order of every addition.

Kernels compute on packs, which `pack` describes, with the operations in `arithmetic`, `shuffles`,
`products`, `memory` and `addressing`. To read or add one, start with `emitter`, and then `cells`.
"""

from fastgd._kernels.simd.addressing import line, numbers, pointers, scratch
from fastgd._kernels.simd.arithmetic import (
    absolute,
    clip,
    dot,
    fma,
    integer_fma,
    integer_total,
    product_error,
    root,
    splat,
    where_above,
    xor_halves,
)
from fastgd._kernels.simd.memory import (
    broadcast,
    gather,
    keep,
    load,
    load_fields,
    load_interleaved,
    load_strip,
    prefetch,
    prefetch_half_strip,
    store,
)
from fastgd._kernels.simd.pack import FOUR, LANES, ONE, SQUARE, TWO, Pack
from fastgd._kernels.simd.products import inner_products
from fastgd._kernels.simd.sealed import seal, unseal
from fastgd._kernels.simd.shuffles import (
    broadcast_lanes,
    first_lane,
    join,
    total,
    total_in_lanes,
    totals,
    transpose,
)

__all__ = [
    "FOUR",
    "LANES",
    "ONE",
    "SQUARE",
    "TWO",
    "Pack",
    "absolute",
    "broadcast",
    "broadcast_lanes",
    "clip",
    "dot",
    "first_lane",
    "fma",
    "gather",
    "inner_products",
    "integer_fma",
    "integer_total",
    "join",
    "keep",
    "line",
    "load",
    "load_fields",
    "load_interleaved",
    "load_strip",
    "numbers",
    "pointers",
    "prefetch",
    "prefetch_half_strip",
    "product_error",
    "root",
    "scratch",
    "seal",
    "splat",
    "store",
    "total",
    "total_in_lanes",
    "totals",
    "transpose",
    "unseal",
    "where_above",
    "xor_halves",
]
