"""What threads need and Numba lacks: atomic words, and functions that can be handed over."""

import os
import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pycaffe_lite.backends.cpu.jit import call_llvm, intrinsic

ARGUMENT_WORDS = 126

_WORD = ir.IntType(64)
_JOB = ir.FunctionType(ir.VoidType(), [_WORD, _WORD, _WORD])  # (arguments, part, parts)
_PAUSES: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("x86_64", "amd64"), ("llvm.x86.sse2.pause",)),
    **dict.fromkeys(("aarch64", "arm64"), ("llvm.aarch64.isb", 15)),
}


def _first_word(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, args[0]).data


@intrinsic
def atomic_read(_: Any, words: Any) -> Any:
    """words[0], with all that its writer wrote before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_first_word(context, builder, signature, args), "acquire", 8)

    return types.int64(words), emit


@intrinsic
def atomic_replace(_: Any, words: Any, old: Any, new: Any) -> Any:
    """Sets words[0] to `new` if it holds `old`, and says whether it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = _first_word(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(word, args[1], args[2], "seq_cst"), 1)

    return types.boolean(words, types.int64, types.int64), emit


@intrinsic
def pause(_: Any) -> Any:
    """Idles for some tens of nanoseconds inside a waiting loop."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if instruction := _PAUSES.get(platform.machine().lower()):
            name, *operands = instruction
            call_llvm(builder, name, ir.VoidType(), *map(ir.IntType(32), operands))

    return types.void(), emit


@intrinsic
def yield_core(_: Any) -> Any:
    """Lets another thread have this core, if one is waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call_llvm(builder, "SwitchToThread" if os.name == "nt" else "sched_yield", ir.IntType(32))

    return types.void(), emit


@intrinsic
def bind(typing: Any, body: Any, args: Any, room: Any) -> Any:
    """Writes `args` to `room`, and returns the address of code that runs `body(part, *args)`."""
    call = body.get_call_type(typing, (types.UniTuple(types.int64, 2), *args), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if context.get_abi_sizeof(values[1].type) > 8 * ARGUMENT_WORDS:
            raise TypeError(f"{body} has too many arguments")
        start = context.make_array(room)(context, builder, values[2]).data
        builder.store(values[1], packed := builder.bitcast(start, values[1].type.as_pointer()))
        job = ir.Function(builder.module, _JOB, builder.module.get_unique_name("job"))
        job.linkage = "internal"
        job.attributes.add("optsize")
        inside = ir.IRBuilder(job.append_basic_block())
        address, part = job.args[0], cgutils.pack_array(inside, job.args[1:])
        unpacked = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(address, packed.type)))
        compiled = body.dispatcher.overloads[call.args]
        context.add_linking_libs([compiled.library])
        context.call_internal_no_propagate(inside, compiled.fndesc, call, [part, *unpacked])
        inside.ret_void()
        return builder.ptrtoint(job, _WORD)

    return types.int64(body, args, room), emit


@intrinsic
def address_of(_: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(_first_word(context, builder, signature, args), _WORD)

    return types.int64(words), emit


@intrinsic
def call_bound(_: Any, job: Any, args: Any, part: Any, parts: Any) -> Any:
    """Runs one part of what `bind` packed."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], _JOB.as_pointer()), values[1:])

    return types.void(types.int64, types.int64, types.int64, types.int64), emit
