"""From a table of answers to levels that a bank can score."""
