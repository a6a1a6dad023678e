"""Judge screeners on people who did not build them.

`splits` makes the training and validation samples. `validation` runs a screener on one and gives its `performance`.
`selection` ranks the candidates against the goal, `estimates` gives the figures to state for the chosen one, and
`alternatives` measures the usual ways to shorten a test on the same people.

- `--severe` adds a third cost, for missing a severe case. Its margin is one standard error; where the sample is too
  small for that, missing no severe case is enough.
- With responses, the training sample is smoothed. Up to five rows of each response pattern are replaced by copies in
  which each answer has an even chance of being redrawn from the model at that row's θ. Against an outcome, copies get
  its probability from a logistic regression on θ.
- Each setting builds one tree in each of five folds, judged on the rows left out, and a last tree on all rows. Both
  must meet the targets. The folds are built only for the settings that could still be chosen.
- The stated figures are nested. The rows are split into 50 parts. For each part the choice among settings is repeated
  without it, and the part is judged by that choice's tree from the fold that left the part out. The interval's upper
  end is that of the chosen setting's own cross-validation, since its tree may be better than the average choice.
- The margin is 1 + 0.96 × min(300/cases, 1) standard errors for sensitivity, and 1 + 0.96 × min(others/3,000, 1) for
  specificity; `--assure` makes both 1.96. On generated respondents it is 3.3, and the reported figures come from a
  further draw. A choice that fails there is made again with 1.25 times the margins, and is judged on yet another draw.
- With under about 110 cases that margin allows no miss, so one unusual respondent could force a test that asks nearly
  everything. So without `--assure`, a margin of one standard error is enough for a test of under half the length.
"""
