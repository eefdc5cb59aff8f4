"""The report as text and as files. After an error, existing files are as they were."""

import json
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from .._report import Block, Heading, render_html, render_json, render_text, retitled


def check_outputs(flags: Namespace) -> None:
    """Refuse, before the work, a path that cannot be written or that would lose a file."""
    taken = [flags.file]
    for path in filter(None, [flags.html, flags.json]):
        if any(_is_same_file(path, other) for other in taken):
            raise ValueError(
                f"{str(path)!r} is named twice, and would be overwritten. Choose another output."
            )
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"{str(path)!r} cannot be written: it must be a file in a folder that exists.")
        taken.append(path)


def write_outputs(
    flags: Namespace, blocks: list[Block], parts: Mapping[str, list[Block]] | None = None
) -> str:
    """Write any files, and give the text. ``parts`` are the audits that the blocks sum up."""
    details = dict(flags.detail)
    titled = retitled(blocks, flags.title, details)
    audits = [retitled(part, title, None) for title, part in (parts or {}).items()]
    text = "\n\n\n".join(map(render_text, [*audits, titled]))  # a terminal leaves the end in view
    outputs = {}
    if flags.html:
        page = retitled(blocks, flags.title, {"Data": flags.file.name} | details)
        for audit in audits:
            page += audit if audit is audits[-1] else audit[: audit.index(Heading("Method"))]
        outputs[flags.html] = render_html(page)
    if flags.json:
        figures = render_json(titled)
        if audits:
            figures["audits"] = list(map(render_json, audits))
        outputs[flags.json] = json.dumps(figures, indent=1, ensure_ascii=False) + "\n"
    _write_all(outputs)
    return text


def _is_same_file(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()


def _write_all(outputs: Mapping[Path, str]) -> None:
    """No file is replaced until all have been written in full beside their places."""
    with ExitStack() as stack:
        drafts = {}
        for path, text in outputs.items():
            if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
                path.write_text(text, encoding="utf-8")
                continue
            target = path.resolve()
            draft = Path(stack.enter_context(TemporaryDirectory(dir=target.parent))) / target.name
            draft.write_text(text, encoding="utf-8")
            if target.exists():
                draft.chmod(target.stat().st_mode)
            drafts[target] = draft
        for target, draft in drafts.items():
            draft.replace(target)
