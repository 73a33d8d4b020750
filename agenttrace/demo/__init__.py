"""The demo: a small agent and a scripted provider. No real model is involved."""
