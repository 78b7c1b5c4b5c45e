"""`mpc`: the programs that the label owner, the coordinator and the first other owner all run.

They are the plain algorithms on the masked values of `core.crypto.masked`. What only one party
knows has the type `AtLabelOwner` or `AtCoordinator`. `disclosures` lists all that is ever revealed.
`training.train` and `prediction.Predictor` are where to start reading.
"""
