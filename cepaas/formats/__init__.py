"""From what devices send and people save to the typed values that the engine takes.

`values` and `readings` decide what fits a stream, whatever the format. `payloads` reads one message from a device.
`recordings` reads a file of any length.
"""
