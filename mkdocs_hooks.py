"""MkDocs hooks that add the images, render formulas as MathML, and insert each command's help.

The images are not in docs/, because the README's first command indexes that directory and would report each of them.
"""

import html
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main
from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from typer.core import TyperArgument

from deciban.cli.app import app

ROOT = Path(__file__).parent
MATH_BLOCK = re.compile(r"^```math\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
COMMAND_HELP_MARKER = "<!-- command help -->"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add images/ to the site."""
    for path in sorted((ROOT / "images").iterdir()):
        files.append(File.generated(config, f"images/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Return a page's Markdown with its image paths, formulas and command help resolved."""
    markdown = markdown.replace("](../../images/", "](../images/")
    markdown = MATH_BLOCK.sub(lambda match: f'<div style="overflow-x: auto">{render_formula(match[1])}</div>', markdown)
    if COMMAND_HELP_MARKER in markdown:
        group = typer.main.get_command(app)
        context = group.context_class(group, info_name="deciban")
        markdown = markdown.replace(COMMAND_HELP_MARKER, "\n\n".join(format_command_help(group, context)))
    return markdown


def render_formula(latex: str) -> str:
    """Return `latex` as MathML, which browsers display without a script."""
    return convert(latex, display="block").replace("<math ", '<math style="font-size: 1.15em; padding: 0.5em" ', 1)


def format_command_help(group: Any, parent_context: Any) -> Iterator[str]:
    """Yield Markdown blocks with the usage, options and examples of each command in `group`, recursively."""
    for name, command in group.commands.items():
        context = command.context_class(command, info_name=name, parent=parent_context)
        if hasattr(command, "commands"):
            yield from format_command_help(command, context)
            continue
        # In a Typer docstring, a backspace character starts text that must not be wrapped: here, the examples.
        description, _, examples = inspect.cleandoc(command.help).partition("\b")
        yield f"### {context.command_path}"
        yield f"```text\n{command.get_usage(context)}\n```"
        yield escape_markdown(description)
        if command.params:
            rows = [format_parameter_row(parameter, context) for parameter in command.params]
            yield "\n".join(["| Argument or option | Meaning |", "| --- | --- |", *rows])
        if examples:
            yield f"```sh\n{textwrap.dedent(examples.replace('Examples:', '', 1)).strip()}\n```"


def format_parameter_row(parameter: Any, context: Any) -> str:
    """Return the Markdown table row of one argument or option."""
    is_argument = isinstance(parameter, TyperArgument)
    name, description = (parameter.metavar, parameter.help or "") if is_argument else parameter.get_help_record(context)
    return f'| <code style="white-space: nowrap">{escape_markdown(name)}</code> | {escape_markdown(description)} |'


def escape_markdown(text: str) -> str:
    """Return `text` with the characters that Markdown or HTML would interpret replaced by entities."""
    return re.sub(r"[|*_\[\]]", lambda match: f"&#{ord(match[0])};", html.escape(text, quote=False))
