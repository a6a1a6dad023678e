"""Design the shortest screener that meets a stated sensitivity and specificity."""
