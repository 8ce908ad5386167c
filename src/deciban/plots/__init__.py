"""Pictures of evidence and of results. They need the `plot` extra.

Each function returns a Matplotlib figure that pyplot doesn't know of, and saves it if given a `path` that ends in
`.png` or `.svg`.
"""

from deciban.plots.arrows import evidence_arrows
from deciban.plots.beta import beta_posteriors
from deciban.plots.curves import gain_curve, posterior_curves, precision_recall
from deciban.plots.layout import NetworkNode
from deciban.plots.networks import network
from deciban.plots.reliability import reliability_diagram

__all__ = [
    "NetworkNode",
    "beta_posteriors",
    "evidence_arrows",
    "gain_curve",
    "network",
    "posterior_curves",
    "precision_recall",
    "reliability_diagram",
]
