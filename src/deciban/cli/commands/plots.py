"""The plot subcommands: posterior and beta."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import deciban
from deciban.cli import options, terminal
from deciban.cli.output import validate_plot_paths
from deciban.core.errors import InputError

PlotPath = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The image file to write: .png or .svg.")]


def posterior(
    ratios: Annotated[list[float], Argument(metavar="RATIO...", help="Likelihood ratios, one curve for each.")],
    output: PlotPath,
    force: options.Force = False,
) -> None:
    """Plot the posterior probability against the prior.

    \b
    Examples:
      deciban plot posterior 0.2 6 16 96 -o posterior.svg
    """
    validate_plot_paths(output, force=force)
    deciban.plots.posterior_curves(ratios, path=output)
    terminal.print_status(f"Wrote {output}.")


def beta(
    arguments: Annotated[
        list[str],
        Argument(metavar="BITS | INDEX TERM ID...", help="1s and 0s, or a term and the ids of judged documents."),
    ],
    output: PlotPath,
    alpha: Annotated[float, Option(metavar="A", help="The prior is Beta(A, A).")] = 0.5,
    force: options.Force = False,
) -> None:
    """Plot a term's Beta posterior after each judgment.

    In BITS, 1 is a judged document that contains the term and 0 is one that does not. Ids are used in argument
    order.

    \b
    Examples:
      deciban plot beta 1101110 -o beta.png
      deciban plot beta papers.idx flutter 15 285 766 856 -o flutter.svg
    """
    validate_plot_paths(output, force=force)
    bits = "".join("".join(arguments).replace(",", " ").split())
    if set(bits) <= {"0", "1"}:
        term, observations = None, [digit == "1" for digit in bits]
    elif len(arguments) >= 3:
        path, term, *ids = arguments
        hits = deciban.Index.open(path).rerank(deciban.Term(term), ids, model="boolean")
        has_term = {hit.id: hit.score > 0 for hit in hits}
        observations = [has_term[external_id] for external_id in dict.fromkeys(ids)]
    else:
        raise InputError("pass a sequence of 1s and 0s, such as 11010, or INDEX TERM and the ids of judged documents")
    deciban.plots.beta_posteriors(observations, alpha=alpha, term=term, path=output)
    terminal.print_status(f"Wrote {output}: the term is in {sum(observations):,} of {len(observations):,}.")
