"""Calibrate a bank by the five steps of the PROMIS analysis plan."""
