"""Reading the commands out of a page of the manual, and running them in a real shell."""

import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
_END = "@@ exit"
PYTHON = "{}.{}".format(*sys.version_info)


@dataclass
class Step:
    """A command, with the lines of its output that the page shows."""

    command: str
    shown: list[str] = field(default_factory=list)

    @property
    def is_refused(self):
        return any(line.startswith("error:") or " does not run on " in line for line in self.shown)


def sections(text):
    """The text under each second-level heading."""
    _, *parts = re.split(r"(?m)^## (.+)\n", text)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def steps_of(text):
    """A block with a title is a file to write. The pages' Python becomes the one at hand."""
    steps = []
    for language, title, body in _BLOCK.findall(text.replace("3.12", PYTHON)):
        assert language != "sh", "a command belongs in a console block, so that it is run"
        if title:
            steps.append(Step(f"cat > {title} <<'END'\n{body}END"))
        elif language == "console":
            for line in body.splitlines():
                if line.startswith("$ "):
                    steps.append(Step(line[2:]))
                elif line.strip() not in ("", "..."):
                    steps[-1].shown.append(line)
    return steps


def follow(text, before=""):
    """Run a page's commands in one shell. Each must end as shown, and print what is shown."""
    steps = steps_of(text)
    assert steps
    script = "".join(f'{step.command}\necho "{_END} $?"\n' for step in steps)
    path = Path("..", "page.sh")
    path.write_text(f"exec 2>&1\n{before}\n{script}")
    done = subprocess.run(["bash", path], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    *parts, _ = re.split(rf"{_END} (\d+)\n", done.stdout)
    for step, output, code in zip(steps, parts[::2], parts[1::2], strict=True):
        assert int(code) == int(step.is_refused), f"$ {step.command}\n{output}"
        printed = iter(output.splitlines())  # Each line is sought after the one before it.
        for line in step.shown:
            pattern = ".*".join(map(_loosely, line.split("...")))
            found = any(re.fullmatch(pattern, one) for one in printed)
            assert found, f"$ {step.command}\ndid not print: {line}\n{output}"


def _loosely(text):
    """Columns are as wide as the longest name, which the test's index may lack."""
    return " *".join(map(re.escape, re.split(" +", text)))
