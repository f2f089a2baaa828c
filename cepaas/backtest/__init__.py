"""A backtest, as the process that the core starts for it runs it.

The process only reads the database, and hands what it found back to the core. At its low priority it may be kept
waiting for long, so it must never hold a lock that an alarm needs.
"""
