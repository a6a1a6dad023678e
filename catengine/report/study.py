"""The report of a study."""

from catengine.report.page import Page
from catengine.studies.result import StudyResult


def study_page(result: StudyResult) -> Page:
    s = result.summary
    page = Page(s["title"], s, result.figures())
    page.text(
        f"Each condition has {s['replications']:,} replications of {s['n']:,} generated respondents. Within a bank and "
        "population, every protocol meets the same people. RMSE is against the true θ; sensitivity and specificity are "
        "against the full form."
    )
    page.warnings(s["warnings"])
    page.figure(
        "comparison", "Means over the replications. Bars, often hidden by the dots, span ±1.96 Monte Carlo errors."
    )
    page.heading("Means, with Monte Carlo errors")
    page.table(result.headlines())
    differences = result.headlines("difference", "difference_mc_error")
    if (others := differences.protocol != s["baseline"]).any():
        page.heading(f"Paired differences from {s['baseline']}")
        page.table(differences[others])
    return page
