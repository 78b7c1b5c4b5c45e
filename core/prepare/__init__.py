"""From a party's table to the integers that trees are grown on."""
