"""Which functions use what a file defines at import. It goes by name, so it may find too many."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from coreml_workspace.ab.code.outline import Kind, Outline, qualified

# A name that more files than this have says too little: it is followed only in its own file.
MOST_FILES = 30


class Definition(NamedTuple):
    path: str
    # The class that it lies in. If there is one, all of that class counts.
    scope: str
    name: str = ""


@dataclass(frozen=True)
class UsageFinder:
    files_with: Callable[[str], list[str]]
    outline_of: Callable[[str], Outline]

    def users(self, definitions: list[Definition]) -> set[tuple[str, str]]:
        """Find the path and name of each function that uses them, also through other tables."""
        found: set[tuple[str, str]] = set()
        waiting, seen = list(definitions), set(definitions)
        while waiting:
            for user in self._direct_users(waiting.pop()):
                if not isinstance(user, Definition):
                    found.add(user)
                elif user not in seen:
                    seen.add(user)
                    waiting.append(user)
        return found

    def _direct_users(self, definition: Definition) -> Iterator[Definition | tuple[str, str]]:
        home, scope, name = definition
        if scope:
            # Who reads an attribute cannot be told by name: all that uses its class may.
            methods = self.outline_of(home).functions
            yield from ((home, method) for method in methods if method.startswith(f"{scope}."))
            yield Definition(home, "", scope.partition(".")[0])
            return
        files = self.files_with(name)
        for path in files if len(files) <= MOST_FILES else {home}.intersection(files):
            outline, word = self.outline_of(path), name.encode()
            imported = any(s.kind == Kind.IMPORT and s.binds & {name, "*"} for s in outline.steps)
            spellings = {name, f".{name}"} if path == home or imported else {f".{name}"}
            for function_name, function in outline.functions.items():
                if word in function.source and spellings & function.mentions:
                    yield path, function_name
            for step in outline.steps:
                if step.kind != Kind.FUNCTION and word in step.source and spellings & step.mentions:
                    yield from definitions_of(path, step.kind, step.scope, step.binds)


def definitions_of(path: str, kind: Kind, scope: str, binds: frozenset[str]) -> list[Definition]:
    if kind == Kind.CLASS:
        return [Definition(path, qualified(scope, name)) for name in binds]
    return [Definition(path, scope)] if scope else [Definition(path, "", name) for name in binds]
