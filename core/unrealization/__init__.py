"""Un-realization: a table replaced by two sets of unreal tuples that still give its tree.

A study tool. The sets give the rows away, so no protocol sends them anywhere.
"""
