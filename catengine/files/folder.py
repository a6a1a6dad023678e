"""An output folder, in which a command replaces only what it wrote itself and nobody has edited."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from catengine.errors import InputError, listed
from catengine.files.output import Content, Staging, remove_abandoned
from catengine.findings import advice

MANIFEST = ".catengine.json"  # each file's name, the command that wrote it, and its SHA-256


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _same_file(path: Path, other: Path) -> bool:
    """Letter case is ignored, as Windows and macOS ignore it, and links are followed."""
    with suppress(OSError):
        if path.samefile(other):
            return True
    return str(path.resolve()).casefold() == str(other.resolve()).casefold()


class OutputFolder:
    """`inputs` are never replaced or removed. With `force`, any other file may be replaced."""

    def __init__(self, path: Path, command: str, inputs: Iterable[Path] = (), force: bool = False) -> None:
        self.path = path
        self._command = command
        self._inputs = list(inputs)
        self._force = force

    def _manifest(self) -> dict[str, list[str]]:
        with suppress(OSError, ValueError, AttributeError, RecursionError):
            entries = json.loads((self.path / MANIFEST).read_text(encoding="utf-8")).items()
            return {name: entry for name, entry in entries if Path(name).name == name and isinstance(entry, list)}
        return {}

    def _is_input(self, name: str) -> bool:
        return any(_same_file(self.path / name, path) for path in self._inputs)

    def _is_untouched(self, name: str, manifest: Mapping[str, list[str]]) -> bool:
        return (self.path / name).is_file() and manifest.get(name) == [self._command, file_digest(self.path / name)]

    def check(self, names: Iterable[str]) -> None:
        """Refuse now if the folder cannot be written, or if writing these files would destroy anyone's work."""
        try:
            nearest = next(path for path in (self.path, *self.path.absolute().parents) if os.path.lexists(path))
            if not nearest.is_dir():
                raise InputError(advice("{out} is a file, or inside one. Give a folder.", out=str(self.path)))
            with Staging(nearest) as trial:
                trial.add("trial", "")
            manifest = self._manifest()
            foreign = []
            for name in names:
                if self._is_input(name) or (self.path / name).is_dir():
                    raise InputError(
                        f"Writing {self.path / name} would replace an input or a folder. "
                        + advice("Choose another {out}.")
                    )
                if (self.path / name).exists() and not self._is_untouched(name, manifest):
                    foreign.append(name)
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. " + advice("Choose another {out}.")
            ) from None
        if foreign and not self._force:
            raise InputError(
                f"{self.path} holds {listed(foreign)}, which 'catengine {self._command}' did not write or which was "
                "edited since. " + advice("Choose another {out}, or give {force} to replace it.", force=True)
            )

    def write(self, files: Mapping[str, Content], private: bool = False) -> list[str]:
        """Write the files and remove this command's outdated ones. Return the outdated ones that were edited."""
        self.check(files)
        with Staging(self.path, private) as staging:
            digests = {name: staging.add(name, content) for name, content in files.items()}
            manifest = {name: entry for name, entry in self._manifest().items() if (self.path / name).is_file()}
            earlier = [name for name, entry in manifest.items() if entry[:1] == [self._command] and name not in files]
            outdated = [name for name in earlier if self._is_untouched(name, manifest) and not self._is_input(name)]
            manifest |= {name: [self._command, digest] for name, digest in digests.items()}
            kept = {name: entry for name, entry in manifest.items() if name not in outdated}
            staging.add(MANIFEST, json.dumps(kept, indent=1) + "\n")
            staging.commit(remove=outdated)
        remove_abandoned(self.path, files)
        return [name for name in earlier if name not in outdated]
