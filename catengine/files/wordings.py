"""Read wording files, and write their template."""

from pathlib import Path

import tomli_w

from catengine.bank import Bank
from catengine.files.text import read_toml
from catengine.wording import Interface, Wording, preview_wording


def load_wording(path: str | Path) -> Wording:
    return Wording.checked(read_toml(Path(path)), str(path))


def wording_for(bank: Bank, path: Path | None) -> Wording:
    """The file's wording, checked against the bank; without a file, the preview."""
    return preview_wording(bank) if path is None else load_wording(path).for_bank(bank, str(path))


def wording_template(bank: Bank) -> str:
    """A file to fill in. Its empty texts are refused, so that it cannot go live unfinished."""
    parts = [
        "# Fill in every empty text. All of it is shown as plain text.\n"
        'format = 1\nlanguage = "en"\ndirection = "ltr"\ntitle = ""\ninstructions = "" # optional\n',
        "# Always in reach, and shown at once when a critical item is endorsed.\n"
        '[help]\ntext = ""\nlinks = [] # as in { label = "Call us", url = "tel:…" }\n',
        tomli_w.dumps({"interface": Interface().model_dump()}),
    ]
    for item in bank.items:
        table = tomli_w.dumps({"items": {item.id: {"text": ""}}})
        options = tomli_w.dumps({"options": item.options or [""] * len(item.codes)})
        topic = "".join(filter(str.isprintable, item.label))
        parts.append(f"# {topic}{'; ' if topic else ''}answers {item.codes[0]} to {item.codes[-1]}\n{table}{options}")
    return "\n".join(parts)
