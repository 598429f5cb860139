"""Explicit SIMD arithmetic for Numba.

A *pack* is a few vector registers of `LANES` float64 values each. Packs take `+ - * /`, and
a number or a one-vector pack broadcasts. `None` is an absent operand: `x - None` and
`x * None` are `x`, so an option that is not in use compiles to nothing.

Spelling the vectors out keeps sums in registers and fixes the order of every addition.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from fastgd._kernels.jit import operation

Pack = Any  # exists in compiled code only

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4

INT32, INT64, DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
VECTOR = ir.VectorType(DOUBLE, LANES)
BITS = ir.VectorType(INT64, LANES)
ZERO = ir.Constant(VECTOR, None)


class PackType(types.Type):
    """Numba's type for `count` vectors."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Pack{count}")


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: PackType) -> None:
        super().__init__(manager, pack, ir.ArrayType(VECTOR, pack.count))


class Emitter:
    """Writes LLVM instructions for the body of an operation."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.ir = context, builder

    def call(self, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.ir.module, signature, name)
        return self.ir.call(function, arguments)

    def math(self, name: str, *vectors: ir.Value) -> ir.Value:
        return self.call(f"llvm.{name}.v{LANES}f64", VECTOR, *vectors)

    def shuffle(self, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
        mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
        return self.ir.shuffle_vector(first, second, mask)

    def splat(self, value: ir.Value, lanes: int = LANES) -> ir.Value:
        empty = ir.Constant(ir.VectorType(value.type, lanes), None)
        single = self.ir.insert_element(empty, value, INT32(0))
        return self.shuffle(single, single, [0] * lanes)

    def first_lanes(self, count: ir.Value, lanes: int = LANES) -> ir.Value:
        numbers = ir.Constant(ir.VectorType(INT64, lanes), list(range(lanes)))
        return self.ir.icmp_signed("<", numbers, self.splat(count, lanes))

    def vectors(self, kind: Any, value: ir.Value) -> list[ir.Value]:
        if isinstance(kind, PackType):
            return [self.ir.extract_value(value, index) for index in range(kind.count)]
        return [self.splat(self.context.cast(self.ir, value, kind, types.float64))]

    def pack(self, vectors: Sequence[ir.Value]) -> ir.Value:
        return cgutils.pack_array(self.ir, vectors)


def count_of(*kinds: Any) -> int:
    """How many vectors these operands broadcast to. A tuple stands for its length."""
    return max(getattr(kind, "count", 1) for kind in kinds)


def _map(emit: Emitter, body: Callable[..., ir.Value], kinds: Any, values: Any) -> ir.Value:
    count = count_of(*kinds)
    operands = [
        [None] if kind == types.none else emit.vectors(kind, value)
        for kind, value in zip(kinds, values, strict=True)
    ]
    columns = [vectors * (count // len(vectors)) for vectors in operands]
    return emit.pack([body(emit, *row) for row in zip(*columns, strict=True)])


def _lanewise(body: Callable[..., ir.Value], *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        return _map(Emitter(context, builder), body, signature.args, values)

    return PackType(count_of(*kinds))(*kinds), generate


def _define_operator(instruction: str, *spellings: Any) -> None:
    def body(emit: Emitter, left: ir.Value, right: ir.Value | None) -> ir.Value:
        return left if right is None else getattr(emit.ir, instruction)(left, right)

    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            return _lanewise(body, *kinds)[0] if isinstance(kinds[0], PackType) else None

    for spelling in spellings:
        infer_global(spelling)(Typing)
        lower_builtin(spelling, PackType, types.Any)(_lanewise(body, types.none)[1])


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


@operation
def splat(typing: Any, value: Any, like: Any) -> Any:
    """A number in every lane of as many vectors as `like` has."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        emit = Emitter(context, builder)
        return emit.pack(emit.vectors(value, values[0]) * count_of(like))

    return PackType(count_of(like))(value, like), generate


@operation
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the processor has it."""
    return _lanewise(lambda emit, *vectors: emit.math("fmuladd", *vectors), a, b, c)


@operation
def product_error(typing: Any, a: Any, b: Any) -> Any:
    """Exactly what rounding takes from `a * b`."""
    return _lanewise(
        lambda emit, x, y: emit.math("fma", x, y, emit.ir.fsub(ZERO, emit.ir.fmul(x, y))), a, b
    )


@operation
def absolute(typing: Any, a: Any) -> Any:
    return _lanewise(lambda emit, x: emit.math("fabs", x), a)


@operation
def root(typing: Any, a: Any) -> Any:
    if a == types.none:
        return a(a), lambda context, *_: context.get_dummy_value()
    return _lanewise(lambda emit, x: emit.math("sqrt", x), a)


@operation
def clip(typing: Any, a: Any, limit: Any) -> Any:
    """`a`, held within `-limit..limit`. NaN stays NaN."""

    def body(emit: Emitter, x: ir.Value, high: ir.Value | None) -> ir.Value:
        if high is None:
            return x
        low = emit.ir.fsub(ZERO, high)
        x = emit.ir.select(emit.ir.fcmp_ordered(">", low, x), low, x)
        return emit.ir.select(emit.ir.fcmp_ordered("<", high, x), high, x)

    return _lanewise(body, a, limit)


@operation
def where_above(typing: Any, a: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `abs(a) > limit` or `a` is NaN, and `otherwise` in the rest."""

    def body(emit: Emitter, x: ir.Value, bound: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
        return emit.ir.select(emit.ir.fcmp_unordered(">", emit.math("fabs", x), bound), yes, no)

    return _lanewise(body, a, limit, then, otherwise)


@operation
def xor_halves(typing: Any, value: Any) -> Any:
    """Copy the high bits, where round numbers differ, into the low ones. Zeros give no bits."""

    def body(emit: Emitter, vector: ir.Value) -> ir.Value:
        bits = emit.ir.bitcast(emit.ir.fadd(vector, ZERO), BITS)  # adding turns -0.0 into 0.0
        folded = emit.ir.xor(bits, emit.ir.lshr(bits, emit.splat(INT64(32))))
        return emit.ir.bitcast(folded, VECTOR)

    return _lanewise(body, value)


@operation
def integer_fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` on the bits of the lanes, as wrapping integers."""

    def body(emit: Emitter, *vectors: ir.Value) -> ir.Value:
        x, y, z = (emit.ir.bitcast(vector, BITS) for vector in vectors)
        return emit.ir.bitcast(emit.ir.add(emit.ir.mul(x, y), z), VECTOR)

    return _lanewise(body, a, b, c)


@operation
def dot(typing: Any, a: Any, b: Any, start: Any) -> Any:
    """`start + a[0] * b[0] + a[1] * b[1] + ...` as one vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        emit = Emitter(context, builder)
        lefts, rights, (result,) = map(emit.vectors, signature.args, values)
        for left, right in zip(lefts, rights, strict=True):
            result = emit.math("fmuladd", left, right, result)
        return emit.pack([result])

    return PackType(1)(a, b, start), generate


@operation
def outer(typing: Any, a: Any, b: Any, sums: Any) -> Any:
    """Add the product of each vector of `a` with each vector of `b` to `sums`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        emit = Emitter(context, builder)
        lefts, rights, starts = map(emit.vectors, signature.args, values)
        pairs = [(left, right) for left in lefts for right in rights]
        terms = zip(pairs, starts, strict=True)
        return emit.pack([emit.math("fmuladd", *pair, start) for pair, start in terms])

    return sums(a, b, sums), generate
