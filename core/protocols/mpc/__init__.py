"""`mpc`: the programs that the label owner, the coordinator and the first other owner all run.

They are the plain algorithms on the masked values of `core.crypto.masked`. What only one party
knows has the type `AtLabelOwner` or `AtCoordinator`. `disclosures` lists all that is ever revealed.
`training.train` and `prediction.Predictor` are where to start reading.

Each party could simulate its view from its own input, its keys, the sizes and the disclosures:

- A further owner receives only keys and sizes.
- The first other owner receives the coordinator's term of each new secret, and of the model's
  numbers. Each has a fresh λ₀ added, from the key that this owner lacks.
- The coordinator receives tokens and sealed messages, whose keys it lacks. What the dealer deals,
  and the other evaluator's terms, are hidden by fresh draws from the other evaluator's key. In a
  reveal it gets λ₀ + λ₁, which equals m minus the revealed value. For a `TABLE` it gets two lists
  that are shuffled alike and padded alike. One is uniform, and their difference is the table's rows
  in a random order.
- The label owner receives padded tables and distinct random positions, as join.py says. In a reveal
  it gets m, which equals the revealed value plus its own masks. It receives no other m.

Each stream of masks is new for the job, and no part of it is used twice. After a dropped connection
the same bytes are sent again.
"""
