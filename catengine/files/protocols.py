"""Read and write protocols."""

import json
from pathlib import Path

from catengine.errors import InputError
from catengine.files.constraint_tables import read_constraints
from catengine.files.output import as_toml, refuse_to_replace, write_files
from catengine.files.shipped import locate
from catengine.inputs.formats.text import read_toml
from catengine.spec.about import About
from catengine.spec.arguments import checks_arguments
from catengine.spec.named import ProtocolOrName, as_protocol
from catengine.spec.protocol import Normal, Protocol

DEFAULT_PROTOCOL = "precision"


@checks_arguments
def load_protocol(name: str | Path = DEFAULT_PROTOCOL) -> Protocol:
    """Load a shipped protocol by its name, a TOML file, or a table of TestDesign's constraints.

    Parameters
    ----------
    name : str or Path
        A shipped protocol, such as ``"phq9-short"``, or the path of a file. ``catengine bank`` lists the shipped ones.

    Returns
    -------
    Protocol
        The rules for estimating, selecting and stopping.

    Examples
    --------
    >>> ce.load_protocol("precision").describe()
    'EAP, select by mfi, 4 to 12 items, stop at se below 0.3'
    """
    path = locate("protocol", name)
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        return read_constraints(path)
    return Protocol.checked(read_toml(path), str(path))


def _inline_table(values: dict[str, object]) -> str:
    pairs = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    return "{ " + ", ".join(pairs) + " }"


def protocol_toml(protocol: Protocol) -> str:
    """Return a protocol as TOML. Each row of a card, or numbered node of a tree, has a line, for a reader to follow."""
    text = as_toml(protocol.model_copy(update={"tree": None, "card": None}))
    if protocol.gives_prior and protocol.prior == Normal():  # a default, but it replaces a bank's own distribution
        text += "\n[prior]\nmean = 0\nsd = 1\n"
    if card := protocol.card:
        rows = "".join(f"  {_inline_table(row.model_dump(exclude_none=True))},\n" for row in card.rows)
        how = "Add up points, from 0 for an item's least severe answer. Stop at 'below' or less, or 'above' or more."
        return f'{text}\n# {how}\n[card]\nbank = "{card.bank}"\nrows = [\n{rows}]\n'
    if protocol.tree is None:
        return text
    nodes = "".join(
        f"  {{ item = {json.dumps(node.item, ensure_ascii=False)}, next = {json.dumps(node.next)} }}, # {number}\n"
        for number, node in enumerate(protocol.tree.nodes, 1)
    )
    return f'{text}\n[tree]\nbank = "{protocol.tree.bank}"\nnodes = [\n{nodes}]\n'


def _read_as_protocol(path: Path) -> None:
    """Refuse a file that is no protocol. A bank's metadata can pass for one, since they share some keys."""
    Protocol.checked(read_toml(path), str(path))
    if path.with_suffix(".csv").exists() and read_toml(path).keys() <= About.model_fields.keys():
        raise InputError("It is the metadata of the bank beside it.")


@checks_arguments
def save_protocol(protocol: ProtocolOrName, path: str | Path, *, force: bool = False) -> None:
    """Write a protocol as a TOML file.

    Parameters
    ----------
    protocol : Protocol, str or Path
        The protocol, for example that of a design.
    path : str or Path
        The file. An earlier protocol of that name is replaced.
    force : bool
        Also replace a file that is not a protocol, such as a bank's metadata.

    Examples
    --------
    >>> ce.save_protocol(ce.Protocol(max_items=5), "short.toml")
    >>> ce.load_protocol("short.toml").max_items
    5
    """
    protocol = as_protocol(protocol)
    refuse_to_replace(Path(path), "a protocol", _read_as_protocol, force)
    write_files(Path(path).parent, {Path(path).name: protocol_toml(protocol)})
