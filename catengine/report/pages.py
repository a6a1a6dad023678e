"""The report of each kind of result."""

from importlib import import_module

from catengine.files.analysis import Analysis
from catengine.report.page import Page

# By module and function, since importing them all would slow each command down.
_REPORTS = {
    "BaseRates": ("clinical", "base_rate_page"),
    "BatterySimulation": ("battery", "battery_page"),
    "Calibration": ("calibration", "calibration_page"),
    "Design": ("design", "design_page"),
    "Ranking": ("clinical", "ranking_page"),
    "Regression": ("clinical", "regression_page"),
    "ShortForm": ("design", "short_form_page"),
    "Simulation": ("simulation", "simulation_page"),
    "StudyResult": ("study", "study_page"),
    "Validation": ("clinical", "validation_page"),
}


def page_of(result: Analysis) -> Page:
    module, function = _REPORTS[type(result).__name__]
    page: Page = getattr(import_module(f"catengine.report.{module}"), function)(result)
    return page
