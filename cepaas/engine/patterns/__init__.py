"""Patterns.

A partial match is a list: its deadline, the first step that may still take an event for it, and a slot for each
capture. It is listed in the pool of every capture that may take its next event, which can be several: a count keeps
collecting while the step after it is already eligible. A listing is never searched for and removed. It goes stale
when the match moves past its step or its deadline, and is dropped when it is next met, or by a sweep.

An event visits the captures of its stream from the last step to the first. So it moves a match by one step at most,
and where it suits two steps of one match the later step wins.

No event costs more because more matches wait for other events (`pools`):

- the conditions on the event alone are tested once, before any state is touched;
- matches that wait for an equality (`patient == a.patient`) are hashed on it;
- matches in a count that depends on no earlier event share one run of events, and each remembers where it joined;
- a leading `every` on one capture keeps no attempt: it makes a match when the capture completes (`openings`).
"""

from cepaas.engine.patterns.generator import PatternGenerator
from cepaas.engine.patterns.sequences import SequenceGenerator

__all__ = ["PatternGenerator", "SequenceGenerator"]
