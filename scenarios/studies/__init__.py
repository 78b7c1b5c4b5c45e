"""Un-realization and rule hiding on users' files and on the papers' tables."""
