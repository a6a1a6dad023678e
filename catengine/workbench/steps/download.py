"""Step 5: make the card, a survey form or the service's config, and send the files that commands have written."""

import io
import zipfile
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, Response

from catengine.errors import InputError
from catengine.files.folder import MANIFEST
from catengine.files.protocols import load_protocol
from catengine.jobs.forms import EXPORTS
from catengine.workbench import commands, texts
from catengine.workbench.bench import Bench
from catengine.workbench.guard import POLICY
from catengine.workbench.pages import Form, TheBench, page, take, text

_WITH_OWN_SCRIPTS = {
    "content-security-policy": POLICY.replace("script-src 'self'; connect-src 'self'", "script-src 'unsafe-inline'")
}
router = APIRouter()


@router.get("/download")
def download_page(bench: TheBench) -> Response:
    bank, folder = commands.load(bench), bench.folder_of(commands.design(bench))
    if not (bank and folder):
        return page(bench, "download", protocol=None)
    return page(
        bench,
        "download",
        protocol=load_protocol(bench.folder / folder / "protocol.toml"),
        bank=bank,
        lacking=texts.lacking(bench, bank),
        kinds=commands.DOWNLOADS,
        runs={kind: bench.last_run(commands.download(bench, kind)) for kind in commands.DOWNLOADS},
        file_names={kind: export.file_name for kind, export in EXPORTS.items()},
    )


@router.post("/download")
def take_download(bench: TheBench, form: Form) -> Response:
    def act(action: str) -> str | None:
        bench.choose(email=text(form, "email"), flags_watched="flags_watched" in form)
        if action not in commands.DOWNLOADS:
            return None
        bank, command = commands.load(bench), commands.download(bench, action)
        if bank is None or command is None:
            raise InputError("Finish steps 3 and 4 first.")
        texts.require_complete(bench, bank)
        bench.ensure(command, "download")
        return f"download#{action}"

    return take(bench, "download", form, act)


def _written(bench: Bench, folder: str) -> dict[str, Path]:
    """Return the files of a command's folder. A link that leads out of the workbench's folder is none of them."""
    place = bench.folder / folder
    if not (bench.run_into(folder) and place.is_dir()):
        raise HTTPException(404, "There is no such folder.")
    paths = (path for path in sorted(place.iterdir()) if path.is_file() and path.name != MANIFEST)
    return {path.name: path for path in paths if path.resolve().is_relative_to(bench.folder)}


@router.get("/files/{folder}.zip")
def whole_folder(bench: TheBench, folder: str) -> Response:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, path in _written(bench, folder).items():
            archive.write(path, f"{folder}/{name}")
    return Response(packed.getvalue(), headers={"content-disposition": "attachment"}, media_type="application/zip")


@router.get("/files/{folder}/{name}")
def one_file(bench: TheBench, folder: str, name: str) -> Response:
    path = _written(bench, folder).get(name)
    if path is None:
        raise HTTPException(404, "There is no such file.")
    if path.suffix == ".html":
        return FileResponse(path, headers=_WITH_OWN_SCRIPTS)
    return FileResponse(path, filename=name)
