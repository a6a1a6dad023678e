"""Stage 4: checks for likely misreadings. docs/benchmarks.md gives their error rates.

A check returns a list of findings. It changes no answer, so no score depends on other rows, and it knows nothing of
`as_is` except to offer it. `verdict` decides what follows.

- `reversal` is the one judge of items that are scored the other way, and `reversal_findings` words its judgements.
- `first_code` asks whether the codes start elsewhere than they were read.
- `missing_values` looks for undeclared codes for no answer, and `scales` for faults in new items' response scales.
- `item_columns` looks for totals among the items, and for items that were left out.
- `correlation` and `likelihood` compute the evidence.
"""
