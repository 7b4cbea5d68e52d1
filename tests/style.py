"""Finds packed lines, which ruff has no rule for. Usage: python -m tests.style [PATH...]"""

import ast
import sys
from pathlib import Path

FOLDERS = ("policies", "repos", "sessions", "mcpapi", "repomcp_site", "tests")
LOOPS = (ast.For, ast.AsyncFor, ast.comprehension)


def packed_lines(source):
    """Yields a line number and advice for each packed construct in the source."""
    for node in ast.walk(ast.parse(source)):
        if assigns_several_values(node):
            yield node.lineno, "write one assignment a line"
        elif repeats_by_condition(node):
            yield node.lineno, "use an if, instead of multiplying by a condition"
        elif isinstance(node, ast.Compare) and mixes_comparisons(node):
            yield node.lineno, "split this chain of comparisons into named conditions"
        elif isinstance(node, ast.IfExp) and (isinstance(node.body, ast.IfExp) or isinstance(node.orelse, ast.IfExp)):
            yield node.lineno, "use if statements, instead of nested conditional expressions"
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.IfExp):
            yield node.lineno, "use an if statement"
        elif isinstance(node, LOOPS) and isinstance(node.target, ast.Attribute | ast.Subscript):
            yield node.target.lineno, "loop with a plain variable"
        elif isinstance(node, ast.Call) and assigns_in_arguments(node):
            yield node.lineno, "assign before the call, not inside its arguments"


def assigns_several_values(node):
    if not isinstance(node, ast.Assign):
        return False
    return isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)


def repeats_by_condition(node):
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    return is_condition(node.left) or is_condition(node.right)


def is_condition(node):
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id == "bool"
    return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


def mixes_comparisons(node):
    """`low <= x < high` and `a == b == c` are plain. Other chains are not."""
    kinds = {type(operator) for operator in node.ops}
    is_range = kinds <= {ast.Lt, ast.LtE} or kinds <= {ast.Gt, ast.GtE}
    return len(kinds) > 1 and not is_range


def assigns_in_arguments(node):
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    return any(isinstance(argument, ast.NamedExpr) for argument in arguments)


def python_files(paths):
    for path in map(Path, paths):
        files = [path] if path.is_file() else sorted(path.rglob("*.py"))
        yield from (file for file in files if "migrations" not in file.parts)


def main():
    found = False
    for file in python_files(sys.argv[1:] or FOLDERS):
        for line, advice in sorted(packed_lines(file.read_text())):
            print(f"{file}:{line}: {advice}")
            found = True
    sys.exit(found)


if __name__ == "__main__":
    main()
