"""Self-contained HTML reports. They only render what result objects hold."""
