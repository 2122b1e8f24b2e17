"""A register of floats as one value in a compiled loop.

The compiler vectorises long loops by itself, but not a block of running sums that should stay in registers.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
LANES = 16 if "+avx512f" in _FEATURES else 8
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
# Its functions are called without their first argument, which a type checker cannot follow.
intrinsic: Any = extending.intrinsic


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _repeated(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    return builder.shuffle_vector(builder.insert_element(empty, value, ir.IntType(32)(0)), empty, _INTEGERS(None))


def _place(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> tuple[Any, Any, Any]:
    """The address, its alignment, and which lanes are within the row."""
    matrix = context.make_array(kind)(context, builder, matrix)
    left = builder.trunc(builder.sub(builder.extract_value(matrix.shape, 1), column), ir.IntType(32))
    within = builder.icmp_signed("<", _INTEGERS(list(range(LANES))), _repeated(builder, left))
    address = cgutils.get_item_pointer(context, builder, kind, matrix, [row, column])
    return builder.bitcast(address, _FLOATS.as_pointer()), ir.IntType(32)(4), within


@intrinsic
def load(_typing: Any, matrix: Any, _row: Any, _column: Any) -> Any:
    """``matrix[row, column : column + LANES]``, with zeros past the row's end. A row must be contiguous float32."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        place = _place(context, builder, matrix, *arguments)
        return _call(builder, f"llvm.masked.load.v{LANES}f32.p0", _FLOATS, *place, _FLOATS(None))

    return _VECTOR(matrix, types.intp, types.intp), emit


@intrinsic
def store(_typing: Any, matrix: Any, _row: Any, _column: Any, _vector: Any) -> Any:
    """The reverse of ``load``."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        place = _place(context, builder, matrix, *arguments[:3])
        _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), arguments[3], *place)

    return types.void(matrix, types.intp, types.intp, _VECTOR), emit


@intrinsic
def full(_typing: Any, _value: Any) -> Any:
    return _VECTOR(types.float32), lambda _context, builder, _signature, values: _repeated(builder, values[0])


@intrinsic
def maximum(_typing: Any, _first: Any, _second: Any) -> Any:
    """The second, where either is NaN."""

    def emit(_context: Any, builder: Any, _signature: Any, pair: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *pair), *pair)

    return _VECTOR(_VECTOR, _VECTOR), emit


@intrinsic
def exp2(_typing: Any, _vector: Any) -> Any:
    """Two to the power of numbers from -126 to 127, to single precision."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        whole = _call(builder, f"llvm.rint.v{LANES}f32", _FLOATS, arguments[0])
        rest, series = builder.fsub(arguments[0], whole), _FLOATS(None)
        for power in range(7, -1, -1):
            term = _FLOATS([math.log(2) ** power / math.factorial(power)] * LANES)
            series = _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, series, rest, term)
        exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LANES))
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), _FLOATS))

    return _VECTOR(_VECTOR), emit


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _context: lambda first, second: _VECTOR if first == second == _VECTOR else None)
    lower_builtin(operation, _Vector, _Vector)(
        lambda _context, builder, _signature, pair: getattr(builder, instruction)(*pair, flags=["contract"])
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
