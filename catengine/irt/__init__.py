"""Item response theory: probabilities, information and quadrature."""
