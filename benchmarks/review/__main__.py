"""python -m benchmarks.review: how much reading a review saves, and how often its interval holds the truth."""

import argparse
import json
import math
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.review.estimator_fit import fit, sample_states
from benchmarks.review.simulation import ReviewRun, simulate
from deciban.review.estimator import MIN_ANSWER_COUNT, estimate_remaining

_QUERY_STRIDES = {"cranfield": 1, "cisi": 1, "med": 1, "cacm": 1, "nfcorpus": 5}
_STAGES = (MIN_ANSWER_COUNT, 50, 100, 300, math.inf)
_FITTED_STATE_COUNT, _TESTED_STATE_COUNT = 250, 1000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.review", description=__doc__)
    parser.add_argument(
        "--collections", type=Path, default=Path("../shared/collections"), help="holds BEIR directories"
    )
    parser.add_argument("--batch-after", type=int, default=50, help="batches grow by one after each so many answers")
    parser.add_argument("--keep", type=Path, help="a file in which to keep the simulated reviews for later runs")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        review_runs = {
            name: [ReviewRun(*one) for one in runs] for name, runs in json.loads(options.keep.read_text()).items()
        }
    else:
        review_runs = {
            name: simulate(options.collections / name, n, options.batch_after) for name, n in _QUERY_STRIDES.items()
        }
        if options.keep:
            options.keep.write_text(json.dumps(review_runs))
    _print_reading_table(review_runs)
    _print_coverage_table(review_runs)


def _print_reading_table(review_runs):
    _print_header("Collection", "Queries", "Read in a review", "Down the BM25 list", "Median ratio", "Ratio of medians")
    for name, runs in review_runs.items():
        read = np.array(
            [[ranks[math.ceil(len(ranks) * 9 / 10) - 1] for ranks in review_run[1:]] for review_run in runs]
        )
        deciban_result, peer_result = np.median(read, axis=0)
        _print_row(
            name,
            len(runs),
            f"{deciban_result:g}",
            f"{peer_result:g}",
            f"{np.median(np.divide(*read.T)):.2f}",
            f"{deciban_result / peer_result:.2f}",
        )


def _print_coverage_table(review_runs):
    """Each collection is measured with constants fitted to the others."""
    fitted = {name: sample_states(runs, _FITTED_STATE_COUNT) for name, runs in review_runs.items()}
    _print_header("Collection", "Read", "Held", "Truth above", "Truth below", "Median truth", "Median width")
    for name, runs in review_runs.items():
        beliefs = fit([state for other, states in fitted.items() if other != name for state in states])
        states = sample_states(runs, _TESTED_STATE_COUNT)
        rows = np.array(
            [(len(answers), left, *estimate_remaining(answers, pool, beliefs)) for answers, pool, left in states]
        )
        _print_row(f"**{name}**", "any", *_compute_coverage(rows))
        for first, last in pairwise(_STAGES):
            _print_row("", f"from {first}", *_compute_coverage(rows[(rows[:, 0] >= first) & (rows[:, 0] < last)]))
    print("\nFitted to all:", fit([state for states in fitted.values() for state in states]))


def _compute_coverage(rows):
    _, truth, low, _, high = rows.T
    shares = (f"{np.mean(case):.0%}" for case in ((low <= truth) & (truth <= high), truth > high, truth < low))
    return *shares, f"{np.median(truth):.0f}", f"{np.median(high - low):.0f}"


def _print_header(*names):
    print()
    _print_row(*names)
    _print_row("---", *["--:"] * (len(names) - 1))


def _print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
