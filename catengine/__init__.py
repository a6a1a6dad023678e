"""Computer adaptive testing of clinical questionnaires.

Names load on first use, so that running a `Session` imports no pandas, matplotlib or web framework.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from catengine.version import __version__ as __version__

if TYPE_CHECKING:
    from catengine.api import calibrate as calibrate
    from catengine.bank import Bank as Bank
    from catengine.bank import Item as Item
    from catengine.calibration.assumptions import check_assumptions as check_assumptions
    from catengine.calibration.describe import describe as describe
    from catengine.calibration.dif import find_dif as find_dif
    from catengine.calibration.fitting import fit as fit
    from catengine.calibration.itemfit import sum_score_table as sum_score_table
    from catengine.cat.session import Session as Session
    from catengine.clinical.baserates import base_rates as base_rates
    from catengine.clinical.ranking import rank as rank
    from catengine.clinical.regression import regress as regress
    from catengine.clinical.validation import validate as validate
    from catengine.designer.designing import design as design
    from catengine.errors import InputError as InputError
    from catengine.files.banks import load_bank as load_bank
    from catengine.files.banks import save_bank as save_bank
    from catengine.files.protocols import load_protocol as load_protocol
    from catengine.files.protocols import save_protocol as save_protocol
    from catengine.files.tables import read_table as read_table
    from catengine.protocol import Normal as Normal
    from catengine.protocol import Protocol as Protocol
    from catengine.responses.reading import Reading as Reading
    from catengine.service.app import create_app as create_app
    from catengine.simulation.scoring import score as score
    from catengine.simulation.simulator import simulate as simulate
    from catengine.studies.running import run_study as run_study

_HOMES = {
    "Bank": "bank",
    "InputError": "errors",
    "Item": "bank",
    "Normal": "protocol",
    "Protocol": "protocol",
    "Reading": "responses.reading",
    "Session": "cat.session",
    "base_rates": "clinical.baserates",
    "calibrate": "api",
    "check_assumptions": "calibration.assumptions",
    "create_app": "service.app",
    "describe": "calibration.describe",
    "design": "designer.designing",
    "find_dif": "calibration.dif",
    "fit": "calibration.fitting",
    "load_bank": "files.banks",
    "load_protocol": "files.protocols",
    "rank": "clinical.ranking",
    "read_table": "files.tables",
    "regress": "clinical.regression",
    "run_study": "studies.running",
    "save_bank": "files.banks",
    "save_protocol": "files.protocols",
    "score": "simulation.scoring",
    "simulate": "simulation.simulator",
    "sum_score_table": "calibration.itemfit",
    "validate": "clinical.validation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'catengine' has no attribute {name!r}")
    return getattr(import_module(f"catengine.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
