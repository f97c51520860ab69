"""What the second tier works out about a unit, and what it assumes under guards."""
