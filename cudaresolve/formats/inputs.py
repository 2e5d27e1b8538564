"""The user's input files, whatever their format, as one set of requirements and options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from cudaresolve.errors import InputError
from cudaresolve.index.settings import IndexOptions
from cudaresolve.resolve.request import Line


@dataclass
class Inputs:
    requirements: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    index: IndexOptions = field(default_factory=IndexOptions)


def read_inputs(files: Sequence[str], constraints: Sequence[str] = ()) -> Inputs:
    from pip_requirements_parser import InstallationError, RequirementsFile

    inputs = Inputs()
    for name in [*files, *constraints]:
        try:
            parsed = RequirementsFile.from_file(name, include_nested=True)
        except InstallationError as error:
            raise InputError(f"cannot read {name}: {error}") from error
        for bad in parsed.invalid_lines:
            where = f"{bad.filename}:{bad.line_number}"
            raise InputError(f"{where}: {bad.line!r} is not a requirement")
        for option in parsed.options:
            values = option.options
            if unknown := values.keys() - _OPTIONS:
                where = f"{option.filename}:{option.line_number}"
                raise InputError(f"{where}: the option {min(unknown)} is not supported")
            inputs.index = IndexOptions(
                values.get("index_url"),
                tuple(values.get("extra_index_urls", ())),
                tuple(values.get("find_links", ())),
                pre=values.get("pre", False),
            ).over(inputs.index)
        for entry in parsed.requirements:
            if entry.link or not entry.req:
                where = f"{entry.filename}:{entry.line_number}"
                raise InputError(f"{where}: paths and URLs are not supported")
            requirement = Requirement(str(entry.req))
            requirement.marker = entry.marker
            is_constraint = entry.is_constraint or name in constraints
            lines = inputs.constraints if is_constraint else inputs.requirements
            lines.append(Line(requirement, entry.filename, entry.line_number))
    return inputs


_OPTIONS = {"index_url", "extra_index_urls", "find_links", "pre", "requirements", "constraints"}
