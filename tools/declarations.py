"""Reads the declarations of a C++ header that clang-format has laid out, without a compiler."""

import re
from dataclasses import dataclass, field
from pathlib import Path

TYPE = re.compile(r"(class|struct|enum class|enum) (\w+)(?: : (?:public )?([\w:]+)[^{]*)? \{")
FUNCTION = re.compile(r"(?:[^={]*? )??(operator(?:\(\)|[^\w\s(]+| [^(]+)|~?\w+)\((?![^<(]*\)>)")


@dataclass
class Declaration:
    lines: list[str] = field(default_factory=list)
    template: str = ""
    comment: str = ""  # Its own, after `///`.
    group_comment: str = ""  # After `//`: it is about those on the next lines too.
    starts_paragraph: bool = False
    access: str = "public"

    @property
    def code(self) -> str:
        """On one line, without comments and attributes."""
        code = " ".join(" ".join(line.split("//")[0] for line in self.lines).split())
        return re.sub(r"\[\[\w+\]\] |/\*|\*/", "", code).replace("decltype(auto)", "auto")

    @property
    def name(self) -> str:
        """Of the first variable, if there are several."""
        if head := TYPE.match(self.code):
            return head[2]
        if self.code.startswith("using "):
            return self.code.split()[1]
        if function := FUNCTION.match(self.code):
            return function[1]
        return name_and_value(split_at_commas(self.code)[0])[0]

    def is_complete(self) -> bool:
        return self.code.endswith((";", "}")) and self.code.count("{") == self.code.count("}")

    def members(self) -> list["Declaration"]:
        """Those of a class or a struct."""
        body = "\n".join(self.lines).partition("{")[2].splitlines()[1:-1]
        access = "private" if self.code.startswith("class") else "public"
        return read_scope([line.removeprefix("  ") for line in body], access)


def read_scope(lines: list[str], access: str = "public") -> list[Declaration]:
    found: list[Declaration] = []
    coming = Declaration(starts_paragraph=True)
    for line in lines:
        if found and not found[-1].is_complete():
            found[-1].lines.append(line)
        elif label := re.fullmatch(r" ?(public|protected|private):", line):
            access = label[1]
        elif line.startswith(("template <", "requires requires")):
            coming.template += line
        elif line.startswith("///"):
            coming.comment += line[3:]
        elif line.startswith("//"):
            coming.group_comment += line[2:]
        elif not line:
            coming = Declaration(starts_paragraph=True)
        else:
            coming.lines = [re.sub(r"^requires(\(.*?\)| \S+) ", "", line)]
            coming.access = access
            found.append(coming)
            coming = Declaration()
    return found


def read_header(path: Path) -> list[Declaration]:
    """Those in all its namespaces."""
    text = path.read_text()
    lines = text[text.index("\nnamespace ") :].splitlines()
    return read_scope([line for line in lines if not re.match(r"#|(\}  // )?namespace", line)])


def split_at_commas(text: str) -> list[str]:
    """At those outside all brackets, up to a semicolon or a bracket that closes nothing."""
    parts, depth = [""], 0
    for token in re.findall(r"<<|.", text):
        depth += (token in ("(", "{", "<")) - (token in (")", "}", ">"))
        if depth < 0 or token == ";":
            break
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def name_and_value(variable: str) -> tuple[str, str]:
    """`const Dims& dims = {}` gives "dims" and "{}". The value is empty if none is written."""
    parts = re.fullmatch(r"(?:.*?[ &*])??(\w+)(?: = (.*)|\{\}|(\{.+\}))?", variable)
    if parts is None:
        raise ValueError(f"cannot find a name in `{variable}`")
    return parts[1], parts[2] or parts[3] or ""
