"""Rewrites a tree so that it does under Python 3 what it did under Python 2."""

import ast
from typing import Any

from pycaffe_lite.compat.python2.operations import ATTRIBUTES

OPERATIONS = "__python2__"
"""The name by which the rewritten code finds the module `operations`."""

_RENAMED_METHODS = {
    "next": "__next__",
    "__nonzero__": "__bool__",
    **{f"__{form}div__": f"__{form}truediv__" for form in ("", "r", "i")},
}


def future_features(tree: ast.Module) -> frozenset[str]:
    imports = (x for x in tree.body if isinstance(x, ast.ImportFrom) and x.module == "__future__")
    return frozenset(alias.name for statement in imports for alias in statement.names)


def keep_meaning(tree: ast.Module) -> ast.Module:
    _Rewriter(floors="division" not in future_features(tree)).visit(tree)
    return ast.fix_missing_locations(tree)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, floors: bool) -> None:
        self.floors = floors

    def visit(self, node: ast.AST) -> Any:
        return ast.copy_location(super().visit(node), node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _call("divide", node.left, node.right) if self._may_floor(node.op) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        """`a.b /= c` becomes `owner.b = divide_in_place((owner := a).b, c)`."""
        self.generic_visit(node)
        if not self._may_floor(node.op):
            return node
        target: ast.expr
        old: ast.expr
        match node.target:
            case ast.Name(name):
                target, old = node.target, ast.Name(name, ast.Load())
            case ast.Attribute(value, name):
                first, again = _once(value, "__owner__")
                target = ast.Attribute(again, name, ast.Store())
                old = ast.Attribute(first, name, ast.Load())
            case ast.Subscript(value, index):
                first, again = _once(value, "__owner__")
                key = ast.Subscript(_operation("subscripts"), index, ast.Load())
                first_key, key_again = _once(key, "__key__")
                target = ast.Subscript(again, key_again, ast.Store())
                old = ast.Subscript(first, first_key, ast.Load())
        return ast.Assign([target], _call("divide_in_place", old, node.value))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if node.attr in ATTRIBUTES and isinstance(node.ctx, ast.Load):
            return _call("attribute", node.value, ast.Constant(node.attr))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if any(isinstance(part, ast.Name) for part in ast.walk(node.slice)):
            node.value = _call("indexable", node.value)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        self.generic_visit(node)
        methods = {x.name for x in node.body if isinstance(x, ast.FunctionDef)}
        node.body += [
            ast.Assign([ast.Name(new, ast.Store())], ast.Name(old, ast.Load()))
            for old, new in _RENAMED_METHODS.items()
            if old in methods and new not in methods
        ]
        return node

    def _may_floor(self, operator: ast.operator) -> bool:
        return self.floors and isinstance(operator, ast.Div)


def _operation(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(OPERATIONS, ast.Load()), name, ast.Load())


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(_operation(name), list(arguments), [])


def _once(value: ast.expr, name: str) -> tuple[ast.expr, ast.expr]:
    """An expression that computes the value, and one that gives it again."""
    return ast.NamedExpr(ast.Name(name, ast.Store()), value), ast.Name(name, ast.Load())
