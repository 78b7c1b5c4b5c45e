"""Computing on masked values among three semi-honest parties, of whom no two collude.

A secret x is m − λ₀ − λ₁ in some ring. Two *evaluators* know m. Evaluator i and the *dealer* draw
λᵢ from a key that those two share, so the dealer knows the masks and never sees an m. All three run
the same program. A *trip* is one simultaneous exchange between the evaluators. The dealer only
sends, and so can run ahead. There is no I/O here.

The dealer supplies randomness. Data comes from the label owner, which sits in the dealer's seat,
and from the coordinator. Whatever only one of them knows has the type `Private`.
"""
