"""Bringing a job's parties together on one host."""
