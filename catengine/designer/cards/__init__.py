"""Scorecards, which ask in one order and stop when the running total meets a bound.

`bounds` finds the best bounds for one order. `builder` searches the orders and keeps the cards in an `archive`, and
`search` looks for the error rates to build for.

For a scorecard with a given order, the same induction runs over row and running total. Each row's bounds are the best
for the people whom the last pass let reach it, and passes repeat while the costs move toward the allowed error rates.
Simulated annealing searches the order, and may pin early bounds, on 5,000 weighted patterns (10,000 if generated for
over 20 items) and then on 30,000. Safer versions of a card, with all its bounds moved outward, are kept too. The
setting that is cross-validated is the pair of error rates allowed in building.
"""
