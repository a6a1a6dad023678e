"""The web service: routes, storage and FHIR."""
