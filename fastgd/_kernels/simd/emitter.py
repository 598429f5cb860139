"""Writing the LLVM instructions of an operation.

A function marked `@operation` is called while a kernel compiles. Its arguments are Numba's typing
context and the *kinds* of the operands, which are their Numba types. It returns
`define(kind of the result, kinds, body)`. Numba later calls `body` with an `Emitter` and the
operands' LLVM values, and the instructions that it writes take the place of the call.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastgd._kernels.simd.pack import LANES, VECTOR, PackType

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
ZERO = ir.Constant(VECTOR, None)

Definition = tuple[Any, Callable[..., ir.Value]]  # a signature and a code generator, for Numba


class Emitter:
    """Numba's context and LLVM's builder, with the vector instructions that they lack."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context = context
        self.ir = builder

    def call(self, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
        """Call one of LLVM's intrinsic functions, by its full name."""
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.ir.module, signature, name)
        return self.ir.call(function, arguments)

    def math(self, name: str, *vectors: ir.Value) -> ir.Value:
        """Apply one of LLVM's functions of floats, such as `sqrt`, to each lane."""
        kind = vectors[0].type
        return self.call(f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)

    def cast(self, value: ir.Value, kind: types.Type, wanted: types.Type) -> ir.Value:
        """Convert a number as Numba would."""
        return self.context.cast(self.ir, value, kind, wanted)

    def shuffle(self, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
        """A vector of the chosen `lanes`. Those of `second` are numbered after those of `first`."""
        mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
        return self.ir.shuffle_vector(first, second, mask)

    def splat(self, number: ir.Value) -> ir.Value:
        """A vector with `number`, of any type, in every lane."""
        empty = ir.Constant(ir.VectorType(number.type, LANES), None)
        single = self.ir.insert_element(empty, number, INT32(0))
        return self.shuffle(single, single, [0] * LANES)

    def first_lanes(self, count: ir.Value) -> ir.Value:
        """A mask that is true in the first `count` lanes."""
        lanes = ir.Constant(ir.VectorType(INT64, LANES), list(range(LANES)))
        return self.ir.icmp_signed("<", lanes, self.splat(count))

    def vectors(self, kind: types.Type, value: ir.Value) -> list[ir.Value]:
        """The vectors of a pack. A number gives one vector, filled with it."""
        if isinstance(kind, PackType):
            return [self.ir.extract_value(value, index) for index in range(kind.count)]
        number = self.cast(value, kind, types.float64)
        return [self.splat(number)]

    def pack(self, vectors: Sequence[ir.Value]) -> ir.Value:
        """These vectors as a pack."""
        return cgutils.pack_array(self.ir, vectors)


def define(
    returns: types.Type, kinds: Sequence[types.Type], body: Callable[..., ir.Value | None]
) -> Definition:
    """An operation whose instructions are written by `body(emit, *operands)`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        result = body(Emitter(context, builder), *values)
        return context.get_dummy_value() if result is None else result

    return returns(*kinds), generate


def define_absent(kinds: Sequence[types.Type]) -> Definition:
    """An operation on an absent operand: it writes no instructions, and gives None."""
    return define(types.none, kinds, lambda emit, *operands: None)
