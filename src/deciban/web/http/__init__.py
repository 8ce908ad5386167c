"""The HTTP layer: access control, request decoding, worker threads and response encoding."""
