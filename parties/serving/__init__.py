"""Scoring on request. The label owner's own process answers its applications over HTTP."""
