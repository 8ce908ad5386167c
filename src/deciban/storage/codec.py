"""The integer codecs of a segment: varints and bit-packed blocks.

Reads and writes use 8-byte words, so every byte buffer needs `PADDING` bytes after its data.
"""

import numpy as np
from numpy.typing import NDArray

from deciban.core.arrays import UInt8Array, UInt32Array
from deciban.core.jit import count_leading_zeros, helper, inlined, load_word, store_word, to_signed, to_unsigned

BLOCK_SIZE = 32
MAX_VARINT_BYTES = 5


@inlined
def write_varint(output: UInt8Array, offset: int, value: int) -> int:
    """Write `value` as an unsigned LEB128 varint at `output[offset:]`, and return the offset after it."""
    byte_count = 1 + (value >= 1 << 7) + (value >= 1 << 14) + (value >= 1 << 21) + (value >= 1 << 28)
    word = 0
    for byte_index in range(MAX_VARINT_BYTES):
        word |= (value & 0x7F << 7 * byte_index) << byte_index
    store_word(output, offset, to_unsigned(word | 0x80808080 >> 8 * (MAX_VARINT_BYTES - byte_count)))
    return offset + byte_count


@inlined
def read_varint(data: UInt8Array, offset: int) -> tuple[int, int]:
    """Return the varint at `data[offset:]`, and the offset after it."""
    value = shift = 0
    while True:
        byte = to_signed(data[offset])
        value |= (byte & 0x7F) << shift
        offset += 1
        if byte < 0x80:
            return value, offset
        shift += 7


@helper
def write_block(output: UInt8Array, offset: int, values: UInt32Array) -> int:
    """Write a bit-width byte and then `values`, least significant bit first. Return the offset after the block."""
    all_bits = np.uint64(0)
    for i in range(len(values)):
        all_bits |= np.uint64(values[i])
    bit_width = 64 - count_leading_zeros(all_bits)
    output[offset] = bit_width
    offset += 1
    word, bit_count = np.uint64(0), 0
    for i in range(len(values)):
        word |= np.uint64(values[i]) << np.uint64(bit_count)
        store_word(output, offset, word)
        bit_count += bit_width
        offset += bit_count >> 3
        word >>= np.uint64(bit_count & ~7)
        bit_count &= 7
    return offset + (bit_count > 0)


@inlined
def read_block(data: UInt8Array, offset: int, end: int, values: NDArray[np.number], addend: int) -> int:
    """Decode the block at `data[offset:]` into `values`, adding `addend` to each.

    Returns the offset after the block, which exceeds `end` if the block is malformed.
    """
    bit_width = to_signed(data[min(offset, end)])
    block_end = offset + 1 + ((len(values) * bit_width + 7) >> 3)
    if bit_width > 32 or block_end > end:
        return end + 1
    mask = (1 << bit_width) - 1
    if len(values) == BLOCK_SIZE and bit_width <= 14:  # Four values to a load, in loops that the compiler can unroll.
        for group in range(BLOCK_SIZE // 4):
            bit_offset = 4 * group * bit_width
            word = to_signed(load_word(data, offset + 1 + (bit_offset >> 3)) >> np.uint64(bit_offset & 7))
            for i in range(4):
                values[4 * group + i] = np.int32((word >> i * bit_width & mask) + addend)
    else:
        for i in range(len(values)):
            bit_offset = i * bit_width
            values[i] = (
                to_signed(load_word(data, offset + 1 + (bit_offset >> 3)) >> np.uint64(bit_offset & 7)) & mask
            ) + addend
    return block_end
