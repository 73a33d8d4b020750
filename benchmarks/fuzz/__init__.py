"""Time-limited fuzzing, with Hypothesis, of the code that parses external input."""
