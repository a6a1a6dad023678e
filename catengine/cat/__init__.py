"""The adaptive test: estimate, select, stop."""
