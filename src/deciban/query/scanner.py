"""The scanner shared by the recursive-descent parsers."""

import re

from deciban.analysis.analyzer import check_query_length
from deciban.core import limits
from deciban.core.errors import QuerySyntaxError

_SPACE = re.compile(r"\s*")


class Scanner:
    """A character offset into a query or filter, with a nesting limit and errors that give the column."""

    def __init__(self, text: str, subject: str = "query") -> None:
        """`subject` names the kind of text in syntax errors. Raises `QueryError` if `text` is too long."""
        check_query_length(text)
        self._subject = subject
        self.text = text
        self.offset = 0
        self._depth = 0
        if text[:1].isspace():
            self.skip_space()

    def skip_space(self) -> None:
        if space := _SPACE.match(self.text, self.offset):
            self.offset = space.end()

    def is_at_end(self) -> bool:
        return self.offset == len(self.text)

    def peek(self, pattern: re.Pattern[str]) -> bool:
        """Return whether `pattern` matches at the offset, without consuming it."""
        return pattern.match(self.text, self.offset) is not None

    def accept(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Consume `pattern` and any following whitespace, or return None if it does not match at the offset."""
        match = pattern.match(self.text, self.offset)
        if match:
            self.offset = offset = match.end()
            if self.text[offset : offset + 1].isspace():
                self.skip_space()
        return match

    def expect(self, pattern: re.Pattern[str], description: str) -> re.Match[str]:
        """Consume `pattern`, or raise a syntax error that says `description` was expected."""
        if match := self.accept(pattern):
            return match
        raise self.make_unexpected_error(description)

    def make_unexpected_error(self, expected: str) -> QuerySyntaxError:
        actual = "the end" if self.is_at_end() else repr(self.text[self.offset : self.offset + 20].split()[0])
        return self.make_error(f"expected {expected}, but found {actual}")

    def make_error(self, message: str, offset: int | None = None) -> QuerySyntaxError:
        """Return a syntax error at `offset`, which defaults to the current offset."""
        return QuerySyntaxError(message, self.text, (self.offset if offset is None else offset) + 1, self._subject)

    def enter_group(self) -> None:
        """Increment the nesting depth, raising `QuerySyntaxError` if it exceeds `limits.MAX_NESTING`."""
        self._depth += 1
        if self._depth > limits.MAX_NESTING:
            raise self.make_error(f"nested more deeply than the limit of {limits.MAX_NESTING}")

    def exit_group(self) -> None:
        self._depth -= 1
