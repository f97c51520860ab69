"""How dot and matrix instructions add products: as a card does, or faster and as inexactly."""
