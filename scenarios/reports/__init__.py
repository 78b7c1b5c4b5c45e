"""Results as tables of text, plots and pages."""
