"""A float32 vector type for Numba kernels.

LLVM's own vectoriser leaves loops of 20 or 50 channels mostly scalar. With this type a kernel
says which axis goes across the lanes, and a ragged end costs one masked load or store.
Vectors take + − * /, with each other or with numbers. No operation checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

from pycaffe_lite.backends.cpu.jit import call_llvm, intrinsic, plain_or_inlined

_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
REGISTERS = 16 if "+sse2" in _FEATURES and "+avx512f" not in _FEATURES else 32

_INT = ir.IntType(32)
REGISTER = ir.VectorType(ir.FloatType(), LANES)
_INT_REGISTER = ir.VectorType(_INT, LANES)
ALIGNMENT = 4


@plain_or_inlined
def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


class Vector(types.Type):  # type: ignore[misc]
    """`registers` · LANES floats."""

    def __init__(self, registers: int) -> None:
        self.registers = registers
        super().__init__(name=f"Vector{registers}x{LANES}")


register_model(Vector)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, ir.ArrayType(REGISTER, kind.registers)
    )
)


def _splat(builder: Any, scalar: Any) -> Any:
    blank = ir.VectorType(scalar.type, LANES)(None)
    first = builder.insert_element(blank, scalar, _INT(0))
    return builder.shuffle_vector(first, blank, _INT_REGISTER(None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Applies `emit` to each register in turn. A number stands for a vector of its copies."""

    def emit_all(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def register(value: Any, kind: Any, index: int) -> Any:
            if isinstance(kind, Vector):
                return builder.extract_value(value, index)
            return _splat(builder, context.cast(builder, value, kind, types.float32))

        results = [
            emit(builder, *(register(*arg, i) for arg in zip(args, signature.args, strict=True)))
            for i in range(signature.return_type.registers)
        ]
        return cgutils.pack_array(builder, results)

    return emit_all


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


for _operators, _instruction in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv),
):
    for _operator in _operators:
        type_callable(_operator)(lambda _: lambda a, b: _vector_among(a, b))
        for _operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(_operator, *_operands)(_lanewise(_instruction))


@intrinsic
def zeros(_: Any, registers: Any) -> Any:
    """A vector of a constant number of registers."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    kind = Vector(registers.literal_value)
    return kind(registers), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def int_bits(_: Any, number: Any) -> Any:
    """An int32 in every lane. It can be selected and stored, but not computed with."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _splat(builder, context.cast(builder, args[0], number, types.int32))
        return cgutils.pack_array(builder, [builder.bitcast(lanes, REGISTER)])

    return Vector(1)(number), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has it."""
    return _vector_among(a, b, c)(a, b, c), _lanewise(
        lambda builder, *args: call_llvm(builder, f"llvm.fmuladd.v{LANES}f32", REGISTER, *args)
    )


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return x(x), _lanewise(
        lambda builder, x: call_llvm(builder, f"llvm.sqrt.v{LANES}f32", REGISTER, x)
    )


@intrinsic
def to_exponent(_: Any, x: Any) -> Any:
    """The floats whose exponent fields are the lowest bits of x."""

    def emit(builder: Any, x: Any) -> Any:
        shifted = builder.shl(builder.bitcast(x, _INT_REGISTER), _INT_REGISTER([23] * LANES))
        return builder.bitcast(shifted, REGISTER)

    return x(x), _lanewise(emit)


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then` if a > b, else `otherwise`."""
    return _vector_among(a, b)(a, b, then, otherwise), _lanewise(
        lambda builder, a, b, *choices: builder.select(builder.fcmp_ordered(">", a, b), *choices)
    )


def address(context: Any, builder: Any, kind: Any, array: Any, *offsets: Any) -> Any:
    """Of the array's item at the sum of `offsets`."""
    pointer = context.make_array(kind)(context, builder, array).data
    for offset in offsets:
        pointer = builder.gep(pointer, [offset])
    return pointer


def _register_addresses(
    context: Any, builder: Any, signature: Any, args: Any, registers: int
) -> tuple[list[Any], Any, Any]:
    """For (array, at, count, ...): each register's address, whether the last is full, its mask."""
    start = address(context, builder, signature.args[0], args[0], args[1])
    start = builder.bitcast(start, REGISTER.as_pointer())
    addresses = [builder.gep(start, [_INT(i)]) for i in range(registers)]
    in_last = builder.sub(builder.trunc(args[2], _INT), _INT((registers - 1) * LANES))
    mask = builder.icmp_signed("<", _INT_REGISTER(list(range(LANES))), _splat(builder, in_last))
    return addresses, builder.icmp_signed(">=", in_last, _INT(LANES)), mask


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    registers = signature.return_type.registers
    (*whole, end), full, mask = _register_addresses(context, builder, signature, args, registers)
    last = cgutils.alloca_once(builder, REGISTER)
    with builder.if_else(full) as (plain, masked):  # Many processors only emulate masks.
        with plain:
            builder.store(builder.load(end, align=ALIGNMENT), last)
        with masked:
            name, blank = f"llvm.masked.load.v{LANES}f32.p0", REGISTER(None)
            builder.store(
                call_llvm(builder, name, REGISTER, end, _INT(ALIGNMENT), mask, blank), last
            )
    loaded = [builder.load(pointer, align=ALIGNMENT) for pointer in whole]
    return cgutils.pack_array(builder, [*loaded, builder.load(last)])


@intrinsic
def load(_: Any, array: Any, at: Any, count: Any) -> Any:
    """One register from flat index `at`. Lanes from `count` on are 0, and are not read."""
    return Vector(1)(array, types.intp, types.intp), _emit_load


@intrinsic
def load_like(_: Any, array: Any, at: Any, count: Any, like: Any) -> Any:
    """`load` for a vector as wide as `like`. `count` must reach into its last register."""
    return like(array, types.intp, types.intp, like), _emit_load


def _store_by_halves(builder: Any, lanes: Any, pointer: Any, count: Any) -> None:
    """Writes count % LANES floats. Before AVX-512, that beats a masked store, by far on AMD."""
    pointer = builder.bitcast(pointer, ir.FloatType().as_pointer())
    while half := lanes.type.count // 2:
        picks = (ir.VectorType(_INT, half)(list(range(i, i + half))) for i in (0, half))
        low, high = (builder.shuffle_vector(lanes, lanes, pick) for pick in picks)
        written = builder.and_(count, _INT(half))
        with builder.if_then(writes := builder.icmp_signed("!=", written, _INT(0))):
            builder.store(low, builder.bitcast(pointer, low.type.as_pointer()), align=ALIGNMENT)
        lanes, pointer = builder.select(writes, high, low), builder.gep(pointer, [written])


@intrinsic
def store(_: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """Writes at most `count` lanes, which must reach into the vector's last register."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        addresses, full, mask = _register_addresses(
            context, builder, signature, args, vector.registers
        )
        *whole, last = zip(cgutils.unpack_tuple(builder, args[3]), addresses, strict=True)
        for register, pointer in whole:
            builder.store(register, pointer, align=ALIGNMENT)
        with builder.if_else(full) as (plain, masked):
            with plain:
                builder.store(*last, align=ALIGNMENT)
            with masked:
                if "+avx512f" in _FEATURES:
                    name = f"llvm.masked.store.v{LANES}f32.p0"
                    call_llvm(builder, name, ir.VoidType(), *last, _INT(ALIGNMENT), mask)
                else:
                    _store_by_halves(builder, *last, builder.trunc(args[2], _INT))

    return types.void(array, types.intp, types.intp, vector), emit


@intrinsic
def peek(_: Any, array: Any, base: Any, offset: Any) -> Any:
    """array[base + offset], without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, array, *args))

    return array.dtype(array, types.intp, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Asks for array[at] to be brought into the cache. It may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, *args), cgutils.voidptr_t)
        reading, nearest_cache, is_data = _INT(0), _INT(3), _INT(1)
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), pointer, reading, nearest_cache, is_data
        )

    return types.void(array, types.intp), emit
