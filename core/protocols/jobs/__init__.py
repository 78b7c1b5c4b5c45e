"""The kinds of job, one to a file. `work.py` says what a kind must declare."""
