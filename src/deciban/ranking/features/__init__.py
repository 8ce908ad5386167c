"""The features of the default model: per candidate, and per query."""
