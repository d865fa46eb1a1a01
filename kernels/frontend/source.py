"""The top-level definitions of a rules or world file, parsed without running it."""

import ast
import textwrap

from fastlex.errors import FastlexError, Message


class RuleError(FastlexError):
    """A mistake in a user's rules or world."""


class Source:
    """A file's functions, constants, imports, and those classes that are in `class_names`.

    `origin` names the file. It is empty for text that was assembled from function objects.
    """

    def __init__(self, text: str, origin: str, class_names: tuple[str, ...] = ()) -> None:
        self.text, self.origin, self._class_names = text, origin, class_names
        self.classes: dict[str, ast.ClassDef] = {}
        self.functions: dict[str, ast.FunctionDef] = {}
        self.constants: dict[str, ast.expr] = {}
        self.imports: dict[str, str] = {}
        try:
            self.module = ast.parse(text)
        except SyntaxError as error:
            raise self.make_error(error.lineno or 1, f"{error.msg}.") from None
        except RecursionError, MemoryError:
            raise FastlexError(f"{origin}: an expression is too long to compile.") from None
        for statement in self.module.body:
            self._add_statement(statement)

    def make_error(self, location: ast.AST | int, message: Message) -> FastlexError:
        line = location if isinstance(location, int) else location.lineno  # type: ignore[attr-defined]
        quoted = textwrap.shorten("".join(self.text.split("\n")[line - 1 : line]), 200)
        owners = (n for n, f in self.functions.items() if f.lineno <= line <= (f.end_lineno or 0))
        prefix = f"{self.origin}, line {line}" if self.origin else f"In {next(owners, 'the rules')}"
        return RuleError(t"{prefix}:\n    {quoted}\n{message}")

    def _check_unique(self, name: str, statement: ast.stmt) -> str:
        if any(name in table for table in (self.functions, self.constants, self.classes)):
            raise self.make_error(statement, f"{name} is defined twice. Keep one.")
        return name

    def _add_statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.FunctionDef(name):
                self.functions[self._check_unique(name, statement)] = statement
            case ast.ClassDef(name) if name in self._class_names:
                self.classes[self._check_unique(name, statement)] = statement
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if (
                value
            ):
                self.constants[self._check_unique(name, statement)] = value
            case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if len(names) == len(values):
                for target, value in zip(names, values, strict=True):
                    self._add_statement(ast.copy_location(ast.Assign([target], value), statement))
            case ast.Import(aliases):
                self.imports |= {alias.asname or alias.name: alias.name for alias in aliases}
            case ast.ImportFrom(module, [ast.alias("*")]):
                raise self.make_error(
                    statement, f"Name what you import, or write `import {module}`."
                )
            case ast.ImportFrom(module, aliases):
                self.imports |= {a.asname or a.name: f"{module}.{a.name}" for a in aliases}
            case ast.Expr(ast.Constant()):
                pass
            case ast.If(test) if ast.unparse(test) == "__name__ == '__main__'":
                pass
            case _:
                classes = "".join(f"class {name}, " for name in self._class_names)
                raise self.make_error(
                    statement,
                    f"Outside functions, a {'world' if classes else 'rules'} file holds {classes}"
                    "imports and assignments to names. "
                    'Put other code under `if __name__ == "__main__":`.',
                )
