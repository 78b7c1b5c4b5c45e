"""`mpc`: three parties compute on masked values, and nobody sees a table."""
