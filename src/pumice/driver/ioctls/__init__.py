"""KFD's and DRM's ioctls, each with a handler in one table."""
