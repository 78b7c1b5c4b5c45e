"""What both sides of a protocol share: terms, options, disclosures and rules."""
