"""Reads files and standard input as bytes or text, with gzip decompression and errors that name the file and line."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO, cast

import webencodings

from deciban.core import limits
from deciban.core.errors import DecibanError, InputError
from deciban.core.memoization import cached_attribute
from deciban.formats.batches import BATCH_BYTES, ReadOptions, ReadReport

STDIN = "-"
_HEAD_BYTES = 8192
_ENCODING_DECLARATION = re.compile(
    rb"""<(?:meta\s[^<>]*charset|\?xml\s[^<>]*encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE
)
# A declaration that parses as ASCII can't be UTF-16, and the other two are not real text encodings.
_IGNORED_DECLARATIONS = {"utf-16le", "utf-16be", "replacement", "x-user-defined"}


class InputStream:
    """An input that is read once, sequentially. Iteration yields its lines, with universal newline translation."""

    def __init__(self, file: io.BufferedReader, name: str, options: ReadOptions, report: ReadReport) -> None:
        self.name = name
        self.options = options
        self._encoding = options.encoding or "UTF-8"
        self.report = report
        self._file = file
        self._reported_bytes = self._lines_before = 0
        self._is_gzip = file.peek(2).startswith(b"\x1f\x8b")
        self._stream = gzip.GzipFile(fileobj=file) if self._is_gzip else file
        self.head = self._read_block(_HEAD_BYTES)
        """The first bytes, which later reads still return."""

    @cached_attribute
    def head_text(self) -> str:
        """`head` decoded leniently, for format detection."""
        try:
            return str(self._create_decoder("replace").decode(self.head, False))
        except UnicodeError:  # The codec "utf-16" requires a byte-order mark.
            raise self._create_decoding_error(1) from None

    @property
    def is_plain_utf8(self) -> bool:
        """Whether the file is uncompressed UTF-8, so that it can be split at any line feed."""
        is_gzip_or_utf16 = self._is_gzip or self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return not is_gzip_or_utf16 and codecs.lookup(self._encoding).name in ("utf-8", "utf-8-sig")

    def set_line_offset(self, lines_before: int) -> None:
        """Treat the input as a slice of a file that starts after `lines_before` lines."""
        self._lines_before = lines_before

    def apply_declared_encoding(self) -> None:
        """Use the encoding that an HTML or XML file declares, unless `options.encoding` is set."""
        declared = _ENCODING_DECLARATION.search(self.head)
        encoding = webencodings.lookup(declared[1].decode()) if declared else None
        if encoding and encoding.name not in _IGNORED_DECLARATIONS and not self.options.encoding:
            self._encoding = encoding.codec_info.name

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def read_text(self, limit: int = limits.MAX_DOCUMENT_BYTES) -> str:
        """Return the whole text. Raises `InputError` if the input exceeds `limit` bytes."""
        return "".join(text for _, text in self._decode_blocks(self._read_byte_blocks(limit)))

    def read_bytes(self, limit: int) -> bytes:
        """Return the whole decompressed content. Raises `InputError` if it exceeds `limit` bytes."""
        return b"".join(self._read_byte_blocks(limit))

    def open_seekable(self) -> IO[bytes]:
        """Return a seekable binary file of the content, buffered in memory if the input is compressed or a pipe."""
        if self._is_gzip or not self._file.seekable():
            return io.BytesIO(self.read_bytes(limits.MAX_WHOLE_FILE_BYTES))
        self._file.seek(0, io.SEEK_END)
        self._report_progress(0)
        self._file.seek(0)
        return self._file

    def read_line_blocks(self) -> Iterator[tuple[range, str]]:
        """Yield the line numbers and text of consecutive blocks of whole lines, each of about `BATCH_BYTES`."""
        first_line, partial_line = self._lines_before + 1, ""
        for last_line, text in self._decode_blocks(self._read_byte_blocks()):
            end = text.rfind("\n") + 1
            if len(partial_line) + (text.find("\n") if end else len(text)) > limits.MAX_DOCUMENT_BYTES:
                raise InputError(f"{self.name}, line {first_line}: {format_size_error('the line')}")
            if end:
                yield range(first_line, last_line), partial_line + text[:end]
                first_line, partial_line = last_line, ""
            partial_line += text[end:]
        if partial_line:
            yield range(first_line, first_line + 1), partial_line

    @contextmanager
    def wrap_errors(self, format_description: str) -> Iterator[None]:
        """Convert a parser's exceptions, which may be of any type for a corrupt file, to `InputError`."""
        try:
            yield
        except DecibanError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name}: can't be read as {format_description}: {' '.join(str(error).split())}"
            ) from error

    @cached_attribute
    def _lines(self) -> Iterator[str]:
        return chain.from_iterable(io.StringIO(block) for _, block in self.read_line_blocks())

    def _create_decoder(self, errors: str) -> io.IncrementalNewlineDecoder:
        """Return an incremental decoder. A byte-order mark overrides the configured encoding."""
        encoding = webencodings.Encoding(self._encoding, codecs.lookup(self._encoding))
        return io.IncrementalNewlineDecoder(webencodings.IncrementalDecoder(encoding, errors), translate=True)

    def _decode_blocks(self, byte_blocks: Iterator[bytes]) -> Iterator[tuple[int, str]]:
        """Yield the number of the line in which each block ends, and the block's text."""
        # UTF-16 without a byte-order mark is often valid UTF-8, but full of zero bytes.
        if not self._lines_before and self.head_text.count("\0") > len(self.head_text) // 10:
            raise self._create_decoding_error(1)
        decoder, line = self._create_decoder("strict"), self._lines_before + 1
        for data in chain(byte_blocks, [b""]):
            try:
                text = decoder.decode(data, not data)
            except UnicodeDecodeError as error:
                raise self._create_decoding_error(line + error.object.count(b"\n", 0, error.start)) from None
            except UnicodeError:
                raise self._create_decoding_error(line) from None
            line += text.count("\n")
            yield line, text

    def _create_decoding_error(self, line: int) -> InputError:
        if self.head.startswith(b"PK\x03\x04"):
            return InputError(f"{self.name}: this is a spreadsheet or a zip file, not text; save it as CSV or unzip it")
        return InputError(
            f"{self.name}, line {line}: this is not {self._encoding} text; "
            "name its encoding with --encoding, such as cp1252 or utf-16-le"
        )

    def _read_byte_blocks(self, limit: int = sys.maxsize) -> Iterator[bytes]:
        data, byte_count = self.head, 0
        while data:
            byte_count += len(data)
            if byte_count > limit:
                raise InputError(f"{self.name}: {format_size_error('the file', limit)}")
            yield data
            data = self._read_block(BATCH_BYTES)

    def _read_block(self, byte_count: int) -> bytes:
        try:
            data = self._stream.read(byte_count)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.name}: can't be read to its end: {error}") from None
        self._report_progress(len(data))
        return data

    def _report_progress(self, byte_count: int) -> None:
        """Add the bytes consumed from the underlying file to `report.bytes_read`.

        `byte_count`, the size of the last read, is used only if the file is not seekable.
        """
        position = self._file.tell() if self._file.seekable() else self._reported_bytes + byte_count
        self.report.bytes_read += position - self._reported_bytes
        self._reported_bytes = position


def format_size_error(subject: str, limit: int = limits.MAX_DOCUMENT_BYTES) -> str:
    """Return the error message for a `subject` that exceeds `limit` bytes."""
    return f"{subject} is larger than the limit of {limit >> 20:,} MiB"


def open_text(path: str | PathLike[str], encoding: str | None = None) -> AbstractContextManager[InputStream]:
    """Open a file, or standard input if `path` is `-`, as `open_input` does. `encoding` defaults to UTF-8."""
    name = "standard input" if str(path) == STDIN else str(path)
    return open_input(path, name, ReadOptions(encoding=encoding), ReadReport())


@contextmanager
def open_input(path: str | PathLike[str], name: str, options: ReadOptions, report: ReadReport) -> Iterator[InputStream]:
    """Open a file, or standard input if `path` is `-`. `name` identifies it in error messages.

    Gzip is detected by content and decompressed. Raises `InputError` if the file can't be opened.
    """
    with ExitStack() as stack:
        try:
            file = _open_stdin(stack) if str(path) == STDIN else stack.enter_context(Path(path).open("rb"))
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from None
        yield InputStream(file, name, options, report)


def _open_stdin(stack: ExitStack) -> io.BufferedReader:
    """Wrap standard input to provide `peek`, which replacements of `sys.stdin` lack. `stack` leaves it open on exit."""
    file: io.BufferedReader = io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
    stack.callback(file.detach)
    return file
