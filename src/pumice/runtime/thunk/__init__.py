"""KFD's ioctls and topology, as libhsakmt wraps them."""
