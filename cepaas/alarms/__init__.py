"""Alarms in the database, for the engine, which raises them, and the core, where people answer them.

Each change to an alarm commits together with the complex event that publishes it. So whatever changes one writes to the
history, and takes turns with all others that do, in whichever process they are.
"""
