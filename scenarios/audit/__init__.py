"""Attacks on what each party really receives. They can show a leak, never that there is none."""
