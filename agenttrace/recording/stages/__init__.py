"""The implementations of the pipeline's stages, and the state that passes between them."""
