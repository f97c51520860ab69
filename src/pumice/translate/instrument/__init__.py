"""What the tools add to an instruction's meaning, before any back end sees it."""
