"""Finds the examples in the manual and in --help, and runs them.

The blocks under one heading run in order, in one folder. Every block runs, unless it is fenced as
text, json or cmake; so does every line, unless it starts with make or pip. A block that starts with
a file's name in a comment is saved as that file.
"""

import ast
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import stand_ins
from support.command import COMMAND, ROOT, run
from support.hub import TOKEN
from support.installed import call, prefix

NOT_CODE = {"text", "json", "cmake"}
SETS_UP = re.compile(r"(sudo )?(make|pip)\b")
FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+)\n")


@dataclass
class Block:
    language: str
    text: str


def sections_of(page):
    """The blocks under each heading that has any."""
    sections, heading = {}, ""
    pattern = r"^#+ ([^\n]*)|^( *)```([^\n]*)\n(.*?)^ *```$"
    for found in re.finditer(pattern, page.read_text(), re.MULTILINE | re.DOTALL):
        if found[1]:
            heading = found[1]
        else:
            text = re.sub(f"(?m)^{found[2]}", "", found[4])
            sections.setdefault(heading, []).append(Block(found[3], text))
    return sections


def help_pages(*words):
    """The --help of a command and of all those under it, by their names."""
    text = run(*words, "--help").stdout
    pages = {" ".join(["weightcast", *words]): text}
    listed = re.search(r"^subcommands:\n(.*?)\n\n", text, re.MULTILINE | re.DOTALL | re.IGNORECASE)
    for name in re.findall(r"^  (\w+)", listed[1], re.MULTILINE) if listed else []:
        pages |= help_pages(*words, name)
    return pages


class StepFailed(Exception):
    pass


class Reader:
    """Follows examples in the working folder. A file that one finds missing gets its stand-in."""

    def __init__(self, hub, monkeypatch, names=None):
        self.hub = hub
        self.names = dict(names or {})
        self.printed = []
        self.provided = []
        self.family = None
        monkeypatch.setenv("PATH", f"{COMMAND.parent}:{os.environ['PATH']}")
        monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix()))
        monkeypatch.setenv("HF_TOKEN", TOKEN)

    def follow(self, blocks):
        runners = {"sh": self.shell, "python": self.python, "cpp": self.cpp}
        for block in blocks:
            if named := FILE_NAME.match(block.text):
                Path(named[1]).parent.mkdir(exist_ok=True)
                Path(named[1]).write_text(block.text)
            elif block.language not in NOT_CODE:
                assert block.language in runners, f"cannot run a block of '{block.language}'"
                runners[block.language](block.text)

    def shell(self, text):
        for line in text.replace("\\\n", "").splitlines():
            if line.strip() and not SETS_UP.match(line):
                self.step(line, lambda line=line: self.command(line))

    def python(self, text):
        for statement in ast.parse(text).body:
            code = compile(ast.Module([statement], []), "example", "exec")
            self.step(ast.unparse(statement), lambda code=code: exec(code, self.names))

    def cpp(self, text):
        build = Path(tempfile.mkdtemp(dir=".")).resolve()
        source = build / "example.cpp"
        source.write_text(text)
        call("cmake", "-S", ROOT / "tests/consumer", "-B", build, "-GNinja", f"-DSOURCE={source}")
        call("cmake", "--build", build)
        self.step(text, lambda: self.command(f"{build.name}/example"))

    def command(self, line):
        result = subprocess.run(["bash", "-c", line], capture_output=True, text=True, check=False)
        found_something = result.returncode == 1 and re.match("weightcast (diff|verify)", line)
        if result.returncode != 0 and not found_something:
            raise StepFailed(result.stdout + result.stderr)
        self.printed.append(result.stdout + result.stderr)

    def step(self, text, attempt):
        stand_ins.publish(self.hub, text)
        self.turn_to(stand_ins.family_in(text))
        while True:
            try:
                return attempt()
            except Exception as error:
                error.add_note(text)
                if not self.provide_what_is_missing(str(error)):
                    raise

    def turn_to(self, family):
        """The stand-ins for one family's model would not fit another's."""
        while family != self.family and self.provided:
            path = self.provided.pop()
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.family = family

    def provide_what_is_missing(self, message):
        for name in re.findall(r"[\w.-]*\w", message):
            if name in stand_ins.NAMES and not Path(name).exists():
                stand_ins.provide(name, self.family)
                self.provided.append(Path(name))
                return True
        return False
