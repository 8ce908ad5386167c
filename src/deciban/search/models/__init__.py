"""The scoring models, one per module, and the registry of their names."""

import ast
import functools

from deciban.core.errors import QueryError
from deciban.search.models.base import Model, Scale, Statistics
from deciban.search.models.bim import BIM
from deciban.search.models.bm25 import BM25
from deciban.search.models.bm25f import BM25F
from deciban.search.models.boolean import Boolean
from deciban.search.models.fusion import Fusion
from deciban.search.models.inquery import InQuery
from deciban.search.models.query_likelihood import Dirichlet, JelinekMercer
from deciban.search.models.vector_space import Vector

MODELS: dict[str, type[Model]] = {
    model.name: model for model in (Fusion, BM25, BM25F, BIM, Dirichlet, JelinekMercer, InQuery, Vector, Boolean)
}
DEFAULT_MODEL = Fusion()


def resolve_model(model: Model | str | None) -> Model:
    """Return the model for an instance, a name such as `bm25`, or a call such as `bm25(k1=0.9, b=0.4)`.

    None selects `DEFAULT_MODEL`. Raises QueryError for an unknown name, invalid parameters or any other type.
    """
    if model is None:
        return DEFAULT_MODEL
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        return _parse_model(model)
    raise QueryError(f"model must be a name such as 'bm25' or an object such as BM25(), not {model!r}")


@functools.lru_cache(maxsize=64)
def _parse_model(text: str) -> Model:
    name, parenthesis, arguments = text.partition("(")
    classes_by_name = MODELS | {cls.__name__.lower(): cls for cls in MODELS.values()}
    model_class = classes_by_name.get(name.strip().lower())
    if model_class is None:
        raise QueryError(f"unknown model {name.strip()!r}; choose one of {', '.join(MODELS)}")
    try:
        call = ast.parse(f"model({arguments if parenthesis else ')'}", mode="eval").body
        if isinstance(call, ast.Call):
            keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
            return model_class(*map(ast.literal_eval, call.args), **keywords)
    except QueryError:
        raise
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        pass
    raise QueryError(f"can't read the parameters in {text!r}; write them as in {model_class()!r}")


__all__ = [
    "BIM",
    "BM25",
    "BM25F",
    "DEFAULT_MODEL",
    "MODELS",
    "Boolean",
    "Dirichlet",
    "Fusion",
    "InQuery",
    "JelinekMercer",
    "Model",
    "Scale",
    "Statistics",
    "Vector",
    "resolve_model",
]
