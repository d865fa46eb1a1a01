"""Descriptions of what differs between the two studies of a comparison, A and B."""

from collections.abc import Iterator

from fastlex.config.study import Study
from fastlex.model.worlds import World
from fastlex.parsing.values import format_value
from fastlex.reporting.headers import SourceHeader


def _format_contrast(name: str, text_a: str, text_b: str) -> str:
    return f"{name}: {text_a} in A, {text_b} in B"


def _name_world(world: World) -> str:
    return "the papers'" if world.is_default else world.name


def _describe_code(a: Study, b: Study) -> Iterator[str]:
    if a.world != b.world:
        names = _name_world(a.world), _name_world(b.world)
        is_same_name = names[0] == names[1]
        yield (
            f"world: two texts of {names[0]}" if is_same_name else _format_contrast("world", *names)
        )
    if a.rules.text != b.rules.text:
        names_a_b = ("own rules" if study.rules else "the papers'" for study in (a, b))
        are_both_custom = a.rules and b.rules
        yield "rules: two texts" if are_both_custom else _format_contrast("rules", *names_a_b)


def _describe_networks(a: Study, b: Study, headers: list[SourceHeader]) -> Iterator[str]:
    has_network = [
        bool(study.network) or header.is_network_missing
        for study, header in zip((a, b), headers, strict=True)
    ]
    if has_network[0] != has_network[1]:
        yield _format_contrast("network", *("one" if flag else "none" for flag in has_network))
    elif any(header.is_network_missing for header in headers):
        yield "network: unknown, because a dataset does not hold the links"
    elif a.network != b.network:
        yield "network: other links or agent labels"


def _format_parameters(study: Study) -> dict[str, str]:
    texts = {name: format_value(value) for name, value in study.fixed_values.items()}
    return texts | dict.fromkeys(study.points.columns, "varied")


def _describe_parameters(a: Study, b: Study) -> Iterator[str]:
    texts_a, texts_b = _format_parameters(a), _format_parameters(b)
    for name, text in texts_a.items():
        if text != texts_b.get(name, text):
            yield _format_contrast(name, text, texts_b[name])
    for letter, texts, other_texts in (("A", texts_a, texts_b), ("B", texts_b, texts_a)):
        if settings := [f"{n}={text}" for n, text in texts.items() if n not in other_texts]:
            yield f"only in {letter}: {', '.join(settings).replace('=varied', ' (varied)')}"


def list_differences(a: Study, b: Study, headers: list[SourceHeader]) -> list[str]:
    """Return a line per difference in the model, world, rules, network and parameters."""
    model_a, model_b = (header.model for header in headers)
    model_difference = model_a and model_b and model_a.describe_difference(model_b)
    return [
        *[f"model: {model_difference}"] * bool(model_difference),
        *_describe_code(a, b),
        *_describe_networks(a, b, headers),
        *_describe_parameters(a, b),
    ]
