"""The files that AMD GPU code comes in: code objects, their parts, and offload bundles."""
