"""`mpc`: the programs that the label owner, the coordinator and the first other owner all run.

They are the plain algorithms on the masked values of `core.crypto.masked`. A function that only one
party can evaluate is passed as a lambda, which only that party calls. `disclosures` lists all that
is ever revealed, and `training.train` and `prediction.predict` are where to start reading.
"""
