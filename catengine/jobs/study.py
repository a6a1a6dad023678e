"""The job of `study`."""

from contextlib import nullcontext
from pathlib import Path

from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.studies.grid import load_study
from catengine.studies.running import dask_executor, run_study


def study(listener: Listener = QUIET, *, file: Path, folder: Path, scheduler: str | None = None) -> JobResult:
    """Run a study's file, on this machine or on a Dask `scheduler`. Finished cells are kept in `folder` at once."""
    grid = load_study(file)
    listener.announce([f"{grid.title}: {len(grid.cells):,} cells of {grid.cells[0].n:,} generated respondents."], ())
    with dask_executor(scheduler) if scheduler else nullcontext() as executor:
        result = run_study(grid, folder, executor, listener.progress)
    resumed = f"{result.reused:,} cells were already done.\n" if result.reused else ""
    return JobResult.of(result, [resumed + result.text])
