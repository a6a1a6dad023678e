"""Score whole files, and replay or draw respondents through a protocol."""
