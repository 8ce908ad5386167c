from storage.conftest import index, path  # noqa: F401
