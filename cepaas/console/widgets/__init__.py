"""The parts from which pages are made. Each takes users' text as text."""
