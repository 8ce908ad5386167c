"""Reviews simulated from the judgments of public collections.

docs/concepts/recall-estimation.md gives the current figures.
"""
