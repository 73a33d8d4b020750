"""Rules that identify a secret by the name next to it, with one module for each family of layouts."""
