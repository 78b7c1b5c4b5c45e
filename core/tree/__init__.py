"""Trees in numbers, and growing them from histograms."""
