"""The routes of each step."""
