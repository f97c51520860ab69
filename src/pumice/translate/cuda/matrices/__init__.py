"""Matrix products: on tensor cores where those can have the card's error, and else lane by lane.

A *fragment* is what the threads of a warp hold of a matrix in one register of an `mma`.
"""
