"""Tables, learners, models and cryptographic building blocks. Nothing here uses a network."""
