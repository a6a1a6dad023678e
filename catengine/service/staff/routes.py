"""All routes under /staff."""

from fastapi import APIRouter

from catengine.service.staff import (
    administration,
    alerts,
    inviting,
    log,
    patient,
    privacy,
    roster,
    schedule,
    second_factor,
    signing_in,
    single_sign_on,
    tablet,
    worklist,
)

_SIGNING_IN = (signing_in, second_factor, single_sign_on)
_CARE = (worklist, alerts, patient, inviting, roster, schedule, tablet)
_ADMINISTRATION = (administration, log, privacy)


def staff_routes() -> APIRouter:
    router = APIRouter()
    for module in (*_SIGNING_IN, *_CARE, *_ADMINISTRATION):
        router.include_router(module.router, prefix="/staff")
    return router
