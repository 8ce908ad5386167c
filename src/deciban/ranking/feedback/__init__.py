"""Query rewriting: explicit relevance feedback, and discounts for dependent terms."""
