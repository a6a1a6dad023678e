"""FHIR R4 adaptive forms, as in Structured Data Capture (SDC) 4."""
