"""Parses Python 2, through fissix, into a Python 3 tree that has the original's line numbers."""

import ast
import warnings
from functools import cache
from typing import Any

from pycaffe_lite.errors import CaffeError

# Only those for syntax. The others have to guess at types, and so break code that worked.
_FIXERS = "except exec metaclass ne numliterals paren print raise repr tuple_params unicode"
_LATER_KEYWORDS = ("async", "await")
_ONLY_PYTHON3 = ast.JoinedStr | ast.NamedExpr | ast.Nonlocal | ast.YieldFrom | ast.AsyncFunctionDef
"""fissix reads these too."""


def parse(source: str, path: str) -> ast.Module:
    text, origins = _layout(_respelled(source, path))
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes such as "\d".
            tree = ast.parse(text, "")  # With a path, an error would quote the wrong line.
    except SyntaxError as error:
        line = origins[min(error.lineno or 1, len(origins)) - 1]
        raise _error(error.msg, source, path, line) from None
    node: Any
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            node.lineno = node.end_lineno = origins[node.lineno - 1]
            node.col_offset = node.end_col_offset = -1  # They have moved, so none is marked.
        if isinstance(node, _ONLY_PYTHON3) or getattr(node, "annotation", None):
            raise _error("invalid syntax", source, path, node.lineno)
    return tree


def _respelled(source: str, path: str) -> Any:
    tool = load_fissix()
    from fissix.pgen2.parse import ParseError
    from fissix.pgen2.tokenize import TokenError

    try:
        return tool.refactor_string(source + "\n", path)
    except ParseError as error:
        raise _error("invalid syntax", source, path, error.context[1][0]) from None
    except TokenError as error:
        raise _error(error.args[0], source, path, error.args[1][0]) from None
    except IndentationError as error:
        raise _error(error.msg, source, path, error.lineno or 1) from None


@cache
def load_fissix() -> Any:
    try:
        from fissix.pgen2 import driver, pgen
    except ImportError:
        raise CaffeError("Python 2 code needs fissix, which the `python2` extra installs") from None
    driver.load_grammar = pgen.generate_grammar  # Its own would write a cache in the home folder.
    from fissix.refactor import RefactoringTool

    def raise_again(*_: object) -> None:
        raise

    tool = RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS.split()])
    tool.log_error = raise_again
    return tool


def _layout(tree: Any) -> tuple[str, list[int]]:
    """The tree's text, and for each of its lines the one that it came from."""
    from fissix.pgen2.token import NAME, STRING

    pieces, line = list[str](), 0
    origins: dict[int, int] = {}
    in_strings: set[int] = set()
    for leaf in tree.leaves():
        line += leaf.prefix.count("\n")
        if leaf.lineno and leaf.value.strip():  # The leaves that a fixer made have no line.
            origins.setdefault(line, leaf.lineno)
        first, line = line, line + leaf.value.count("\n")
        if leaf.type == STRING:
            in_strings.update(range(first + 1, line + 1))
        pieces += (
            leaf.prefix,
            leaf.value,
            "_" * (leaf.type == NAME and leaf.value in _LATER_KEYWORDS),
        )
    lines = "".join(pieces).split("\n")
    for number, text in enumerate(lines):
        origins.setdefault(number, origins.get(number - 1, 1))
        if number not in in_strings:  # Python 3 refuses to mix tabs with spaces.
            code = text.lstrip(" \t")
            lines[number] = text.removesuffix(code).expandtabs() + code
    return "\n".join(lines), [origins[number] for number in range(len(lines))]


def _error(reason: str, source: str, path: str, line: int) -> SyntaxError:
    text = "".join(source.split("\n")[line - 1 : line])
    return SyntaxError(f"{reason}, as Python 2", (path, line, None, text))
