"""Building blocks for the protocols, over `cryptography`, `hashlib`, `phe` and `gmpy2`."""
