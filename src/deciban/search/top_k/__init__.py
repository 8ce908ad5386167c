"""The compiled top-k search: MaxScore over scored postings."""
