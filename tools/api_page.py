"""Writes the API reference from the declarations and comments of the public headers.

usage: api_page.py write   renews docs/api.md below its line `<!-- generated -->`
       api_page.py check   fails if that would change the page

A header is public if core.hpp, nn.hpp or quant.hpp includes it, or if ALSO_PUBLIC names it.
"""

import difflib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from declarations import FUNCTION, TYPE, Declaration, name_and_value, read_header, split_at_commas

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/api.md"
MARK = "<!-- generated -->\n"

# Each section's headers, in order, by the starts of their paths. The longest start counts.
SECTIONS = {
    "Tensors": "core/tensor/tensor core/tensor/ core/ops/sizes core/ops/operand core/xtensor",
    "Ops": "core/ops/creation core/ops/random core/ops/",
    "Autograd": "core/autograd/",
    "Files": "core/io/",
    "Errors, threads and memory": "core/support/ core/simd/ core/tensor/allocator",
    "Modules": "nn/module/module nn/module/",
    "Layers": "nn/layers/containers nn/layers/linear nn/layers/ nn/functional",
    "Losses": "nn/losses/",
    "Optimizers": "nn/optim/optimizer nn/optim/",
    "Data": "nn/data/loader nn/data/",
    "Saved state": "nn/state/state_dict nn/state/checkpoint nn/state/",
    "Preparing": "quant/prepare/prepare quant/prepare/options quant/prepare/ quant/calibration/",
    "Grids": "quant/grid/grid quant/grid/",
    "Observers": "quant/observers/observer quant/observers/",
    "Quantizers": "quant/quantizers/quantizer quant/quantizers/",
    "Methods": "quant/methods/ quant/formats/ quant/uniform/diffq",
    "Toolkit": "quant/adaround/ quant/equalization/ quant/precision/ quant/uniform/ "
    "quant/packing/ quant/quantized/",
    "Converting and exporting": "quant/convert/ quant/integer/ quant/export/",
    "Reports": "quant/report/report quant/report/",
}
# Users' programs get most of these through other headers.
ALSO_PUBLIC = """
    core/xtensor core/tensor/dtype core/tensor/scalar core/tensor/shape core/ops/operand
    core/ops/sizes core/autograd/grad_mode core/autograd/interceptor core/io/tensor_map
    nn/module/members nn/module/hooks nn/losses/reduction nn/data/schema nn/data/fit_schema
    nn/data/examples nn/state/archive quant/prepare/options quant/calibration/batches
    quant/grid/grid quant/observers/observer quant/observers/fixed quant/quantizers/quantizer
    quant/methods/fitted quant/methods/surrogate quant/formats/format quant/precision/sensitivity
    quant/precision/size quant/uniform/quantized_state quant/integer/model quant/report/history
"""
# What public headers declare for the library's own use.
INTERNAL = """
    is_whole spelling_key caseless_key Call::run_forward
    Tensor::Tensor Tensor::impl Tensor::shared_impl Index empty_in_order visit_dtype visit_floating
    convert_element wrap_axis broadcast_shapes memory_order dense_strides same_layout
    Sizes::per_axis Operand::beside Operand::number Generator::advance Codes from_codes codes_of
    decode InterceptorScope::show InterceptorScope::report_escape AtomicFile printable in_quotes
    lower_case kernels_for kernels Error::locate ceil_div round_up Block TensorLike Slot CloneScope
    HookList HookHandle::HookHandle Call::Call SlotHandle::SlotHandle SlotHandle::slot join_path
    reduce_loss DataLoader::End DataLoader::Iterator list_state check_example_shape class_name
    without_one_hot Schema::arrange Schema::targets Examples Selection read_examples choose_schema
    measure_scaling Trainable::slot Batches::for_each Example::is_usable Quantizer::produced as_used
    grid_of dynamic_fake_quantize dynamic_grid QuantizedState::add_levels QuantizedState::add_codes
    QuantizedState::add_float16 QuantizedState::add_exact DiffQFakeQuantize::store largest_sums
    grid_if_any
"""

ALIAS = re.compile(r"using (\w+) = (\w+)<.*>;|inline constexpr (\w+)<.*> (\w+);")
# Overrides, copies and moves, and what only brings in a name.
PLUMBING = re.compile(
    r"\b(override|final)\b|= (delete|default);|\) -> |^friend |^using [^=]*$|^(class|struct) \w+;"
    r"|^(?P<own>\w+)\((const )?(?P=own)&&?( other)?\)"
)
UNLISTED_NAMES = re.compile(r"~\w+|operator=|operator<<|begin|end")


@dataclass
class Row:
    forms: list[str]
    about: str


def is_shown(declaration: Declaration, owner: str = "") -> bool:
    code = declaration.code
    if declaration.access == "private":
        return False
    if PLUMBING.search(code.partition(" {")[0]) or UNLISTED_NAMES.fullmatch(declaration.name):
        return False
    return f"{owner}::{declaration.name}".removeprefix("::") not in INTERNAL.split()


def without_type(variable: str) -> str:
    name, value = name_and_value(variable)
    return name + "..." * ("... " in variable) + (f" = {value}" if value else "")


def argument(variable: str) -> str:
    """Options go by their type, which has a row of its own."""
    options = re.search(r"\w+Options(?=&? options\b)", variable)
    return options[0] if options else without_type(variable)


def form(declaration: Declaration) -> str:
    """How the page writes anything but a class."""
    code = declaration.code
    if code.startswith("using "):
        return code.removeprefix("using ").removesuffix(";")
    function = FUNCTION.match(code)
    if not function:
        return ", ".join(map(without_type, split_at_commas(code)))
    arguments = split_at_commas(code[function.end() :])
    # The first template argument, if the caller has to choose it.
    first = re.match(r"template <\S+ (\w+)( = \w+)?[,>]", declaration.template)
    is_chosen = first and not re.search(rf"\b{first[1]}\b", " ".join(arguments))
    chosen = f"<{first[1]}{first[2] or ''}>" if first and is_chosen else ""
    return f"{function[1]}{chosen}({', '.join(map(argument, arguments))})"


def first_sentence(comment: str) -> str:
    sentence = re.split(r"(?<!et al)\.(?: |$)|:(?= {5})", comment.strip(), maxsplit=1)[0]
    parts = sentence.split("`")
    parts[::2] = [re.sub(r"\*|<(?=\w)", r"\\\g<0>", part) for part in parts[::2]]
    return "`".join(parts) + "." if sentence else ""


def quoted(forms: list[str]) -> str:
    return ", ".join(f"`{each}`" for each in dict.fromkeys(forms)).replace("std::", "")


def type_row(declaration: Declaration, head: re.Match[str], aliases: list[str]) -> Row:
    kind, name, base = head.groups()
    about = first_sentence(declaration.comment or declaration.group_comment)
    if kind.startswith("enum"):
        values = split_at_commas(declaration.code[head.end() :])
        return Row([f"enum {name} {{{', '.join(values)}}}"], about)

    parts: dict[str, list[str]] = {"calls": [], "fields": [], "others": [], "protected": []}
    for member in (each for each in declaration.members() if is_shown(each, name)):
        inner = TYPE.match(member.code)
        forms = type_row(member, inner, []).forms if inner else [form(member)]
        if member.access == "protected":
            parts["protected"] += forms
        elif member.name == name or (aliases and member.name == "operator()"):
            parts["calls"].append(forms[0].removeprefix(member.name))
        elif member.code.startswith("static "):
            parts["others"].append(f"{name}::{forms[0]}")
        elif inner or member.code.startswith("using ") or FUNCTION.match(member.code):
            parts["others"] += forms
        else:
            parts["fields"] += forms
    calls, fields, others, protected = parts.values()
    if kind == "struct" and fields and not calls and not base:  # It is made from its fields.
        calls, fields = [f"{{{', '.join(fields)}}}"], []

    about += f" Extends `{base.removeprefix('std::')}`." if base else ""
    about += f" Has {quoted(others + fields)}." if others or fields else ""
    about += f" For subclasses: {quoted(protected)}." if protected else ""
    *names, last = aliases or [name]
    return Row([*names, *(last + call for call in calls or [""])], about.strip())


def take_aliases(scope: list[Declaration]) -> dict[str, list[str]]:
    """Removes the forms of each template, such as Conv1d and Conv2d of Conv, and returns them."""
    templates = {head[2] for each in scope if (head := TYPE.match(each.code))}
    aliases: dict[str, list[str]] = {}
    for declaration in list(scope):
        alias = ALIAS.fullmatch(declaration.code)
        if alias and (alias[2] or alias[3]) in templates:
            aliases.setdefault(alias[2] or alias[3], []).append(alias[1] or alias[4])
            scope.remove(declaration)
    return aliases


def rows(header: Path) -> list[Row]:
    """Overloads share a row, and so do neighbours that have no comment or one for all of them."""
    scope = read_header(header)
    aliases = take_aliases(scope)
    found: list[Row] = []
    row_is_open, last_name = False, ""
    for each in filter(is_shown, scope):
        own = each.comment or each.lines[-1].partition("///<")[2]
        comment = own or each.group_comment
        follows = each.name == last_name or (row_is_open and not each.starts_paragraph)
        if head := TYPE.match(each.code):
            found.append(type_row(each, head, aliases.get(each.name, [])))
            row_is_open = False
        elif follows and not comment:
            found[-1].forms.append(form(each))
        else:
            found.append(Row([form(each)], first_sentence(comment)))
            row_is_open = not own or own.startswith(" These")
        last_name = each.name
    return found


def table_lines(header: str) -> Iterator[str]:
    link = f"[{Path(header).name}](../{header}.hpp)"
    for row in rows(ROOT / f"{header}.hpp"):
        cells = [link, quoted(row.forms), row.about]
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        link = ""


def reference() -> Iterator[str]:
    umbrellas = "".join((ROOT / n / f"{n}.hpp").read_text() for n in ("core", "nn", "quant"))
    headers = {*re.findall(r"<stepgrad/(\w+/\S+)\.hpp>", umbrellas), *ALSO_PUBLIC.split()}
    starts: dict[str, list[str]] = {s: [] for each in SECTIONS.values() for s in each.split()}
    for header in sorted(headers):
        matching = [start for start in starts if header.startswith(start)]
        if not matching or not (ROOT / f"{header}.hpp").exists():
            sys.exit(f"{header}.hpp is gone, or has no section: mend the lists in {__file__}")
        starts[max(matching, key=len)].append(header)

    links = (
        f"[{title}](#{title.lower().replace(',', '').replace(' ', '-')})" for title in SECTIONS
    )
    yield from ["", " ·\n".join(links), ""]
    for title, section in SECTIONS.items():
        yield from [f"## {title}", "", "| Header | Name | About |", "|---|---|---|"]
        for start in section.split():
            for header in starts[start]:
                yield from table_lines(header)
        yield ""


def main(action: str) -> None:
    old = PAGE.read_text()
    new = old[: old.index(MARK)] + MARK + "\n".join(reference())
    if action == "write":
        PAGE.write_text(new)
    elif new != old:
        changes = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
        sys.exit(
            "\n".join([*changes, "The headers have changed; `make api-page` renews the page."])
        )


if __name__ == "__main__":
    if sys.argv[1:] not in (["write"], ["check"]):
        sys.exit(__doc__)
    main(sys.argv[1])
