"""Write docs/api.md from the docstrings of each package's `__all__`. `make api` runs this."""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
PACKAGES = ("sparse_harness", "sparse_envs")
WIDTH = 100
HEAD = """\
<!-- Written by `make api` from the docstrings. Do not edit it by hand. -->
# API reference

This page lists every public name. Programs that use only these names keep working in later releases.
[The manual](../README.md#manual) shows them in use.

The shipped learners are ordinary functions, such as `sparse_baselines.basis_search.learn`.
[Baselines](baselines.md) has their settings, and `sparse-envs COMMAND --help` has each command's options.
"""
_LISTS = {
    griffe.DocstringSectionKind.parameters: "Arguments",
    griffe.DocstringSectionKind.attributes: "Attributes",
    griffe.DocstringSectionKind.raises: "Raises",
}


def public_objects() -> dict[str, dict[str, griffe.Object]]:
    """Return each package's public classes and functions, under their names within it."""
    loader = griffe.GriffeLoader(search_paths=[ROOT, ROOT / "harness"], allow_inspection=False)
    modules = [loader.load(package) for package in PACKAGES]
    return {module.name: dict(_exported(module)) for module in modules}


def _exported(module: griffe.Module, prefix: str = "") -> Iterator[tuple[str, griffe.Object]]:
    for name in module.exports:
        member = module[name].final_target if module[name].is_alias else module[name]
        if member.is_module:
            yield from _exported(member, f"{prefix}{name}.")
        else:
            yield prefix + name, member


def methods(owner: griffe.Object) -> list[griffe.Function]:
    """Return the public methods that a class defines itself."""
    return [method for name, method in owner.functions.items() if not name.startswith("_")]


def page() -> str:
    """Return the text of docs/api.md."""
    packages = public_objects()
    blocks = [HEAD.rstrip()]
    for package, members in packages.items():
        links = (f"[`{name}`](#{_anchor(name, member)})" for name, member in members.items())
        blocks.append(f"`{package}` has {', '.join(links)}.")
    for package, members in packages.items():
        blocks.append(f"## `{package}`")
        for name, member in members.items():
            blocks += _entry(name, member, "###")
            for method in methods(member):
                blocks += _entry(f"{name}.{method.name}", method, "####")
    return re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", "\n\n".join(blocks)) + "\n"


def _title(name: str, member: griffe.Object) -> str:
    return f"class `{name}`" if member.is_class else f"`{name}`"


def _anchor(name: str, member: griffe.Object) -> str:
    return re.sub(r"[`.]", "", _title(name, member)).replace(" ", "-").lower()


def _entry(name: str, member: griffe.Object, level: str) -> Iterator[str]:
    sections = member.docstring.parse("google", warnings=False)
    lists = {
        title: [_item(item) for section in sections if section.kind is kind for item in section.value]
        for kind, title in _LISTS.items()
    }
    yield f"{level} {_title(name, member)}"
    # A class that documents no arguments is made by the package, and not by its users.
    if member.is_function or lists["Arguments"]:
        yield f"```py\n{_signature(name, member)}\n```"
    for section in sections:
        if section.kind is griffe.DocstringSectionKind.text:
            yield section.value
    if member.is_class:
        if bases := [base.name for base in member.bases if re.search(r"(Error|Warning)$", str(base))]:
            yield f"It is a `{bases[0]}`."
        for base in member.resolved_bases:
            if base.name in base.package.exports:
                link = f"[`{base.name}`](#{_anchor(base.name, base)})"
                yield f"It also has the attributes and methods of {link}."
        lists["Attributes"] += [
            f"- `{each.name}`: {_lower_first(_one_line(each.docstring.value))}"
            for each in member.attributes.values()
            if each.docstring and not each.name.startswith("_")
        ]
    for title, items in lists.items():
        if items:
            yield "\n".join([f"{title}:", "", *items])


def _item(item: griffe.DocstringElement) -> str:
    """Write one item of a list. In `a, b: text`, griffe takes all but the first name for a type."""
    names = getattr(item, "name", None) or str(item.annotation)
    if names.endswith(","):
        names += " " + str(item.annotation).strip("()")
    return f"- `{names.replace(', ', '`, `')}`: {_one_line(item.description)}"


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _lower_first(text: str) -> str:
    return text[0].lower() + text[1:]


def _signature(name: str, member: griffe.Object) -> str:
    parts = []
    for each in member.parameters:
        if each.name in ("self", "cls"):
            continue
        if each.kind is griffe.ParameterKind.keyword_only and "*" not in parts:
            parts.append("*")
        part = f"{each.name}: {_expanded(each.annotation, member)}"
        if each.kind is griffe.ParameterKind.var_keyword:
            part = f"**{part}"
        elif each.default is not None:
            part += f" = {_expanded(each.default, member)}"
        parts.append(part)
    end = f") -> {_expanded(member.returns, member)}" if member.is_function else ")"
    line = f"{name}({', '.join(parts)}{end}"
    return line if len(line) <= WIDTH else "\n".join([f"{name}(", *(f"    {part}," for part in parts), end])


def _expanded(expression: str | griffe.Expr, scope: griffe.Object) -> str:
    """Write a type or a default, with our private aliases and constants replaced by their values."""
    if isinstance(expression, str):
        return expression
    if not isinstance(expression, griffe.ExprName):
        return "".join(_expanded(part, scope) for part in expression.iterate(flat=True))
    if expression.canonical_path.startswith(PACKAGES):
        target = scope.modules_collection[expression.canonical_path]
        if target.is_attribute:
            return _expanded(target.value, scope)
    return expression.name


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
