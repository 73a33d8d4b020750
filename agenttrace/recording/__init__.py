"""Masks, parses, links, prices and stores calls, on a dedicated thread so that traffic does not wait for it.

Other packages create a recorder with `factory.build_recorder`, and use it through `Recorder`, `RecorderContext` and
`Listener`.
"""
