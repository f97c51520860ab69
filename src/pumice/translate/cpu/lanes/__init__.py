"""Lane loops: divergent loops that are run for one lane after another, in scalar code.

A loop over the rows of a sparse matrix gathers in every round, and goes on until the longest row
has ended. A lane on its own reads its row in order, and pays for no other's.
"""
