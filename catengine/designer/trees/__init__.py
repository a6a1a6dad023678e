"""Decision trees, which pick each item from the answers so far.

`exact` or `heuristic` fills a `graph` of answer states. `builder` takes from it, by `induction`, the best tree at given
costs of errors, and `search` looks for the costs whose tree meets the goal.

- The exact search solves this over every set of answers. The heuristic one grows a tree by entropy. For four rounds it
  tries three more items at each node of the best trees, follows each greedily, and solves over all that it has seen. It
  may hand rare close cases to the stopping rules, where that is 5% shorter.
- A small change in the costs can change a branch that many people reach, so some lengths are skipped. Two further
  settings give the trees in between: a cap on the errors of any one leaf, and a lower miss cost at leaves that a fifth
  of people reach. Costs are searched on a grid, by bisection and then locally, so "shortest" means the shortest found.
"""
