"""The errors that deciban raises. Each message is one line that names the cause and the location."""


class DecibanError(Exception):
    """The base of all of deciban's errors."""


class InputError(DecibanError, ValueError):
    """A document, file or option can't be used as given."""


class QueryError(DecibanError, ValueError):
    """A query, filter or model can't be run as given."""


class QuerySyntaxError(QueryError):
    """A query or filter isn't well formed."""

    def __init__(self, cause: str, text: str, column: int, subject: str) -> None:
        super().__init__(cause, text, column, subject)
        self.cause, self.text, self.subject = cause, text, subject
        self.column = column
        """Counted from 1."""

    def __str__(self) -> str:
        return f"column {self.column} of the {self.subject}: {self.cause}"


class UnknownFieldError(QueryError):
    """No document has `field`, but some have the similarly named `nearest`."""

    def __init__(self, field: str, nearest: str) -> None:
        super().__init__(field, nearest)
        self.field, self.nearest = field, nearest

    def __str__(self) -> str:
        return f"no document has the field {self.field!r}; did you mean {self.nearest!r}?"


class FilterWarning(UserWarning):
    """A filter, facet or collapse names a field that no document has, or meets values that it cannot compare."""


class SearchTimeoutError(DecibanError, TimeoutError):
    """A search ran for longer than its `timeout`."""


class SearchCancelledError(DecibanError):
    """A search was stopped because its client disconnected or the server is shutting down."""


class MissingExtraError(DecibanError, ImportError):
    """A feature needs an optional package that isn't installed."""


class UnknownDocumentError(DecibanError, KeyError):
    """No document has this id."""

    def __str__(self) -> str:
        return f"no document has the id {self.args[0]!r}"


class IndexNotFoundError(DecibanError, FileNotFoundError):
    """There is no index at this path."""


class IndexExistsError(DecibanError, FileExistsError):
    """Creating an index here would overwrite something."""


class IndexLockedError(DecibanError, TimeoutError):
    """Another writer held the index for longer than this one would wait."""


class DamagedIndexError(DecibanError):
    """A file of the index is missing or isn't as it was written."""


class IncompatibleIndexError(DecibanError):
    """The index is undamaged, but needs another version of deciban or of its stemmer or embedding model."""


class ClusterError(DecibanError):
    """The workers of a sharded index can't be reached, or were lost and couldn't be replaced."""


class WriteError(DecibanError, OSError):
    """The file system refused a write, for example because it is full or read-only."""
