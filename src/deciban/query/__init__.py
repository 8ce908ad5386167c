"""Query trees, filters on stored fields, and their parsers."""
