"""The type that arrays have inside kernels: a pointer and a shape.

Numba's own array type has seven fields, and code for strides and negative indexes at every access. A span has neither,
so kernels compile sooner. It supports `len`, `shape`, iteration, integer indexes from 0, and slices without a step.
Under NUMBA_BOUNDSCHECK=1 any other index raises IndexError.
"""

# mypy: allow-untyped-decorators

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import (
    NativeValue,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
    unbox,
)


class Span(types.IterableType):  # type: ignore[misc]
    def __init__(self, dtype: Any, ndim: int = 1) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"span({dtype}, {ndim}d)")

    @property
    def iterator_type(self) -> Any:
        return _SpanIterator(self)

    @property
    def mangling_args(self) -> Any:
        return "span", (self.dtype, self.ndim)

    def get_item_type(self, index_count: int) -> Any:
        """Return the type after indexing `index_count` axes: the element type, or a span of the remaining axes."""
        return self.dtype if index_count == self.ndim else Span(self.dtype, self.ndim - index_count)


class _SpanIterator(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, span: Span) -> None:
        self.span = span
        super().__init__(f"iter({span})", span.get_item_type(1))


@register_model(Span)
class _SpanModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, span: Span) -> None:
        fields = [("data", types.CPointer(span.dtype)), ("shape", types.UniTuple(types.intp, span.ndim))]
        super().__init__(manager, span, fields)


@register_model(_SpanIterator)
class _IteratorModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, iterator: _SpanIterator) -> None:
        super().__init__(manager, iterator, [("span", iterator.span), ("index", types.CPointer(types.intp))])


make_attribute_wrapper(Span, "shape", "shape")


def make_span(builder: Any, data: Any, shape: list[Any]) -> Any:
    return cgutils.pack_struct(builder, [data, cgutils.pack_array(builder, shape)])


def get_data_pointer(builder: Any, span: Any) -> Any:
    return builder.extract_value(span, 0)


@unbox(Span)
def _unbox_array(span: Span, array: Any, unboxer: Any) -> Any:
    """Emit code that converts a NumPy array to a span, checking its item size but not its dtype or strides.

    A kernel may take dozens of arrays, so all those of one rank share a conversion function.
    """
    builder, context = unboxer.builder, unboxer.context
    result_type = context.get_value_type(span)
    signature = ir.FunctionType(cgutils.bool_t, [array.type, cgutils.intp_t, cgutils.voidptr_t])
    function = cgutils.get_or_insert_function(builder.module, signature, f"unbox_span_{span.ndim}d")
    if function.is_declaration:
        _define_unboxing_function(context, function, span.ndim)
    with builder.goto_entry_block():
        result = builder.alloca(result_type)
    item_size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(span.dtype)))
    is_error = builder.call(function, [array, item_size, builder.bitcast(result, cgutils.voidptr_t)])
    return NativeValue(builder.load(result), is_error=is_error)


def _define_unboxing_function(context: Any, function: Any, ndim: int) -> None:
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder, (array, item_size, result) = ir.IRBuilder(function.append_basic_block()), function.args
    python_api, native = (
        context.get_python_api(builder),
        context.make_helper(builder, types.Array(types.uint8, ndim, "C")),
    )
    status = python_api.numba_array_adaptor(array, builder.bitcast(native._getpointer(), cgutils.voidptr_t))
    is_error = builder.or_(cgutils.is_not_null(builder, status), builder.icmp_signed("!=", native.itemsize, item_size))
    with cgutils.if_unlikely(builder, is_error):
        python_api.err_set_string("PyExc_TypeError", "a kernel's argument is not an array of the declared type")
    span = cgutils.pack_struct(builder, [native.data, native.shape])
    builder.store(span, builder.bitcast(result, span.type.as_pointer()))
    builder.ret(is_error)


@type_callable(len)
def _type_len(context: Any) -> Callable[..., Any]:
    return lambda span: types.intp if isinstance(span, Span) else None


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Callable[..., Any]:
    def get_result_type(span: Any, index: Any) -> Any:
        if not isinstance(span, Span):
            return None
        if isinstance(index, types.SliceType):
            return None if index.has_step else span
        return span.get_item_type(len(index) if isinstance(index, types.BaseTuple) else 1)

    return get_result_type


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Callable[..., Any]:
    return lambda span, index, value: types.none if isinstance(span, Span) else None


@lower_builtin(len, Span)
def _lower_len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], [1, 0])


@lower_builtin(operator.getitem, Span, types.Integer)
@lower_builtin(operator.getitem, Span, types.BaseTuple)
def _lower_getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _load_item(context, builder, *signature.args, *arguments)


@lower_builtin(operator.setitem, Span, types.Integer, types.Any)
@lower_builtin(operator.setitem, Span, types.BaseTuple, types.Any)
def _lower_setitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    span, index_type, value_type = signature.args
    pointer, _ = _locate_item(context, builder, span, index_type, *arguments[:2])
    context.pack_value(builder, span.dtype, context.cast(builder, arguments[2], value_type, span.dtype), pointer)
    return context.get_dummy_value()


@lower_builtin(operator.getitem, Span, types.SliceType)
def _lower_slice(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    span, bounds = arguments
    shape = [builder.extract_value(span, [1, axis]) for axis in range(signature.args[0].ndim)]
    start, stop = builder.extract_value(bounds, 0), builder.extract_value(bounds, 1)
    if context.enable_boundscheck:
        with cgutils.if_unlikely(builder, builder.icmp_signed("<", builder.or_(start, stop), start.type(0))):
            context.call_conv.return_user_exc(builder, IndexError, ("a slice has a negative bound",))
    stop = builder.select(builder.icmp_signed("<", stop, shape[0]), stop, shape[0])
    start = offset = builder.select(builder.icmp_signed("<", start, stop), start, stop)
    for length in shape[1:]:
        offset = builder.mul(offset, length)
    data = builder.gep(get_data_pointer(builder, span), [offset], inbounds=True)
    return make_span(builder, data, [builder.sub(stop, start), *shape[1:]])


@lower_builtin("getiter", Span)
def _lower_getiter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = cgutils.alloca_once_value(builder, context.get_constant(types.intp, 0))
    return cgutils.pack_struct(builder, [arguments[0], index])


@lower_builtin("iternext", _SpanIterator)
@iternext_impl(RefType.UNTRACKED)
def _lower_iternext(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    span, index_pointer = builder.extract_value(arguments[0], 0), builder.extract_value(arguments[0], 1)
    index = builder.load(index_pointer)
    is_valid = builder.icmp_signed("<", index, builder.extract_value(span, [1, 0]))
    result.set_valid(is_valid)
    with builder.if_then(is_valid):
        result.yield_(_load_item(context, builder, signature.args[0].span, types.intp, span, index))
        builder.store(cgutils.increment_index(builder, index), index_pointer)


def _load_item(context: Any, builder: Any, span_type: Span, index_type: Any, span: Any, index: Any) -> Any:
    pointer, shape = _locate_item(context, builder, span_type, index_type, span, index)
    return make_span(builder, pointer, shape) if shape else context.unpack_value(builder, span_type.dtype, pointer)


def _locate_item(context: Any, builder: Any, span_type: Span, index_type: Any, span: Any, index: Any) -> Any:
    """Return a pointer to `span[index]`, and the lengths of the axes that `index` leaves."""
    is_tuple = isinstance(index_type, types.BaseTuple)
    pairs = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True) if is_tuple else [(index, index_type)]
    indexes = [context.cast(builder, value, value_type, types.intp) for value, value_type in pairs]
    if span_type.ndim == 1 and not context.enable_boundscheck:
        return builder.gep(get_data_pointer(builder, span), indexes, inbounds=True), []
    shape = [builder.extract_value(span, [1, axis]) for axis in range(span_type.ndim)]
    offset = None
    for axis, length in enumerate(shape):
        offset = offset and builder.mul(offset, length)
        if axis < len(indexes):
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, indexes[axis], length)
            offset = builder.add(offset, indexes[axis]) if offset else indexes[axis]
    return builder.gep(get_data_pointer(builder, span), [offset], inbounds=True), shape[len(indexes) :]
