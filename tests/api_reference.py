"""Formatting docs/api.md from the NumPy-style docstrings of the names in `fastlex.__all__`."""

import inspect
import textwrap

import griffe

import fastlex

LINE_LENGTH = 80


def get_public_objects():
    """Return functions, classes and the classes' members, by qualified name."""
    objects = {}
    for name in sorted(fastlex.__all__, key=lambda name: (name[0].isupper(), name)):
        objects[f"fastlex.{name}"] = value = getattr(fastlex, name)
        if inspect.isclass(value):
            members = vars(value).items()
            objects |= {f"{name}.{key}": item for key, item in members if not key.startswith("_")}
    return objects


def get_parameters(value):
    """Return the parameters without `self`, or None for a property or an exception class."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return None
    parameters = inspect.signature(value).parameters.values()
    return [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]


def parse_docstring(value):
    return griffe.Docstring(inspect.getdoc(value) or "").parse("numpy", warnings=False)


def format_signature(name, parameters):
    text = f"{name}{inspect.Signature(parameters)}".replace("'", '"')
    lines = textwrap.wrap(text, LINE_LENGTH, subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(["```py", *lines, "```"])


def format_items(items):
    """Return a list of parameters or return values. Names that share a description share a line."""
    names_by_text = {}
    for item in items:
        label = f" ({item.annotation})" if item.annotation and item.name else ""
        text = ": ".join(filter(None, [label, " ".join(item.description.split())]))
        text = f": {text}" if text and not label else text
        names_by_text.setdefault(text, []).append(f"`{item.name or item.annotation}`")
    return "\n".join(f"- {', '.join(names)}{text}" for text, names in names_by_text.items())


def format_section(section):
    if section.kind == "text":
        return section.value
    if section.kind == "examples":
        blocks = (f"```pycon\n{t}\n```" if kind == "examples" else t for kind, t in section.value)
        body = "\n\n".join(blocks)
    elif section.kind == "admonition":
        body = section.value.description
    else:
        body = format_items(section.value)
    return f"**{section.title or section.kind.value.capitalize()}**\n\n{body}"


def format_api_reference():
    paragraphs = []
    for name, value in get_public_objects().items():
        paragraphs.append(f"{'##' if name.startswith('fastlex.') else '###'} {name}")
        if (parameters := get_parameters(value)) is not None:
            paragraphs.append(format_signature(name, parameters))
        elif isinstance(value, property):
            paragraphs.append("A read-only property.")
        paragraphs += map(format_section, parse_docstring(value))
    return "\n\n".join(filter(None, paragraphs)) + "\n"
