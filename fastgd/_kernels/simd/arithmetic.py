"""Arithmetic on packs, lane by lane.

Packs take `+ - * /`. A number or a pack of one vector broadcasts.
None is an absent operand: `x - None` and `x * None` are `x`, so an option that is not in use
compiles to nothing.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fastgd._kernels.jit import operation
from fastgd._kernels.simd.emitter import INT64, ZERO, Definition, Emitter, define, define_absent
from fastgd._kernels.simd.pack import LANES, VECTOR, PackType, count_of

_INTEGERS = ir.VectorType(INT64, LANES)  # the bits of a vector
_HALF_LANE_BITS = 32


def _lanewise(formula: Callable[..., ir.Value], *kinds: types.Type) -> Definition:
    """An operation that applies `formula(emit, *vectors)` to each vector of its operands."""
    count = max(count_of(kind) for kind in kinds)

    def broadcast(emit: Emitter, kind: types.Type, value: ir.Value) -> list[ir.Value | None]:
        if kind == types.none:
            return [None] * count
        vectors = emit.vectors(kind, value)
        return vectors * (count // len(vectors))

    def body(emit: Emitter, *values: ir.Value) -> ir.Value:
        operands = [broadcast(emit, kind, value) for kind, value in zip(kinds, values, strict=True)]
        results = [formula(emit, *vectors) for vectors in zip(*operands, strict=True)]
        return emit.pack(results)

    return define(PackType(count), kinds, body)


def _takes_packs(left: types.Type, right: types.Type) -> bool:
    """None may stand only on the right."""
    if isinstance(left, types.Number):
        return isinstance(right, PackType)
    return isinstance(left, PackType)


def _define_operator(instruction: Callable[..., ir.Value], *spellings: Callable[..., Any]) -> None:
    """Make Python's operators write this instruction when either operand is a pack."""

    def formula(emit: Emitter, left: ir.Value, right: ir.Value | None) -> ir.Value:
        return left if right is None else instruction(emit.ir, left, right)

    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            if not _takes_packs(*kinds):
                return None
            signature, _ = _lanewise(formula, *kinds)
            return signature

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        _, generate = _lanewise(formula, *signature.args)
        return generate(context, builder, signature, values)

    for spelling in spellings:
        infer_global(spelling)(Typing)
        lower_builtin(spelling, PackType, types.Any)(lower)
        lower_builtin(spelling, types.Number, PackType)(lower)


_define_operator(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define_operator(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define_operator(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define_operator(ir.IRBuilder.fdiv, operator.truediv)


@operation
def splat(typing: Any, value: types.Type, like: types.Type) -> Definition:
    """A number in every lane of as many vectors as `like` has."""
    count = count_of(like)

    def body(emit: Emitter, number: ir.Value, _: ir.Value) -> ir.Value:
        (vector,) = emit.vectors(value, number)
        return emit.pack([vector] * count)

    return define(PackType(count), (value, like), body)


@operation
def fma(typing: Any, a: types.Type, b: types.Type, c: types.Type) -> Definition:
    """`a * b + c`, in one instruction and with one rounding where the processor has that."""

    def formula(emit: Emitter, x: ir.Value, y: ir.Value, z: ir.Value) -> ir.Value:
        return emit.math("fmuladd", x, y, z)

    return _lanewise(formula, a, b, c)


@operation
def product_error(typing: Any, a: types.Type, b: types.Type) -> Definition:
    """Exactly what rounding takes from `a * b`, short of overflow and underflow.

    This is TwoProductFMA of Ogita, Rump and Oishi, "Accurate sum and dot product" (2005).
    """

    def formula(emit: Emitter, x: ir.Value, y: ir.Value) -> ir.Value:
        rounded = emit.ir.fmul(x, y)
        negated = emit.ir.fsub(ZERO, rounded)
        return emit.math("fma", x, y, negated)  # unlike fmuladd, rounds once on every processor

    return _lanewise(formula, a, b)


@operation
def absolute(typing: Any, a: types.Type) -> Definition:
    """The absolute value."""
    return _lanewise(lambda emit, x: emit.math("fabs", x), a)


@operation
def root(typing: Any, a: types.Type) -> Definition:
    """The square root, which is NaN below zero. None gives None."""
    if a == types.none:
        return define_absent((a,))
    return _lanewise(lambda emit, x: emit.math("sqrt", x), a)


@operation
def clip(typing: Any, a: types.Type, limit: types.Type) -> Definition:
    """`a`, held within `-limit..limit` unless `limit` is None. NaN stays NaN."""

    def formula(emit: Emitter, x: ir.Value, high: ir.Value | None) -> ir.Value:
        if high is None:
            return x
        low = emit.ir.fsub(ZERO, high)
        is_below = emit.ir.fcmp_ordered(">", low, x)  # an ordered comparison with NaN is false
        raised = emit.ir.select(is_below, low, x)
        is_above = emit.ir.fcmp_ordered("<", high, raised)
        return emit.ir.select(is_above, high, raised)

    return _lanewise(formula, a, limit)


@operation
def where_above(
    typing: Any, a: types.Type, limit: types.Type, then: types.Type, otherwise: types.Type
) -> Definition:
    """`then` in the lanes where `abs(a) > limit` or `a` is NaN, and `otherwise` in the rest."""

    def formula(
        emit: Emitter, x: ir.Value, bound: ir.Value, yes: ir.Value, no: ir.Value
    ) -> ir.Value:
        size = emit.math("fabs", x)
        is_above = emit.ir.fcmp_unordered(">", size, bound)  # an unordered one with NaN is true
        return emit.ir.select(is_above, yes, no)

    return _lanewise(formula, a, limit, then, otherwise)


@operation
def xor_halves(typing: Any, value: types.Type) -> Definition:
    """`bits ^ (bits >> 32)` in each lane, for hashing. Both zeros give no bits.

    Round numbers differ in their high bits alone, which a wrapping product would mostly lose.
    """

    def formula(emit: Emitter, x: ir.Value) -> ir.Value:
        one_zero = emit.ir.fadd(x, ZERO)  # turns -0.0 into 0.0
        bits = emit.ir.bitcast(one_zero, _INTEGERS)
        high_half = emit.ir.lshr(bits, emit.splat(INT64(_HALF_LANE_BITS)))
        mixed = emit.ir.xor(bits, high_half)
        return emit.ir.bitcast(mixed, VECTOR)

    return _lanewise(formula, value)


@operation
def integer_fma(typing: Any, a: types.Type, b: types.Type, c: types.Type) -> Definition:
    """`a * b + c` on the bits of the lanes, as integers modulo 2**64."""

    def formula(emit: Emitter, *vectors: ir.Value) -> ir.Value:
        x, y, z = (emit.ir.bitcast(vector, _INTEGERS) for vector in vectors)
        product = emit.ir.mul(x, y)
        result = emit.ir.add(product, z)
        return emit.ir.bitcast(result, VECTOR)

    return _lanewise(formula, a, b, c)


@operation
def integer_total(typing: Any, vector: types.Type) -> Definition:
    """The sum of the bits of one vector's lanes, as integers modulo 2**64."""

    def body(emit: Emitter, value: ir.Value) -> ir.Value:
        (bits,) = emit.vectors(vector, value)
        integers = emit.ir.bitcast(bits, _INTEGERS)
        return emit.call(f"llvm.vector.reduce.add.v{LANES}i64", INT64, integers)

    return define(types.uint64, (vector,), body)


@operation
def dot(typing: Any, a: types.Type, b: types.Type, start: types.Type) -> Definition:
    """`start + a[0] * b[0] + a[1] * b[1] + ...` over the packs' vectors, as one vector."""

    def body(emit: Emitter, first: ir.Value, second: ir.Value, initial: ir.Value) -> ir.Value:
        xs = emit.vectors(a, first)
        ys = emit.vectors(b, second)
        (result,) = emit.vectors(start, initial)
        for x, y in zip(xs, ys, strict=True):
            result = emit.math("fmuladd", x, y, result)
        return emit.pack([result])

    return define(PackType(1), (a, b, start), body)
