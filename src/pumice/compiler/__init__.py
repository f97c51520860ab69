"""Source to code object, as hipRTC and comgr do it, with the clang that comes with Pumice."""
