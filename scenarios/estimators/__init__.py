"""scikit-learn estimators that deal a table out to owners, and run the real protocol on it."""
