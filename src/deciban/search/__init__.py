"""Query planning, matching, scoring and top-k retrieval over one snapshot."""
